"""Draws the world in instanced calls, from back to front. Python never touches a single entity."""

from typing import Any

import numpy as np
import pyray as ray

import ecsjobs as ecs
from ecsjobs import AnyOf, Read, SortedBy, With, Without

from . import sprites
from .data import Enemy, Gem, Player, Pose, Position, Renderer, Sprite

# From the ground up: gems; those who walk, the lower on the screen in front; then weapons and effects.
LAYERS = (
    (With[Gem],),
    (AnyOf[Player, Enemy], SortedBy(Position, "y")),
    (Without[Gem, Player, Enemy],),
)
# What the shader gets for each sprite.
FIELDS = {Position: ("x", "y"), Pose: ("frame", "facing", "angle", "flash"), Renderer: ("sprite", "size")}
INSTANCE_BYTES = 32
BATCH = 16_384
GL_FLOAT = 0x1406

VERTEX_SHADER = f"""#version 330
layout(location = 0) in vec2 place;
layout(location = 1) in vec4 pose;  // frame, facing, angle, flash
layout(location = 2) in vec2 renderer;  // sprite, size
uniform vec4 view;  // the centre, then the half extents
out vec2 texel;
out float flash;
const vec2 corners[6] = vec2[](vec2(0, 0), vec2(0, 1), vec2(1, 1), vec2(0, 0), vec2(1, 1), vec2(1, 0));
void main() {{
    vec2 corner = corners[gl_VertexID];
    mat2 turn = mat2(cos(pose.z), sin(pose.z), -sin(pose.z), cos(pose.z));
    vec2 from_centre = round(place - view.xy) + turn * (corner - 0.5) * renderer.y;
    gl_Position = vec4(from_centre / view.zw * vec2(1, -1), 0, 1);
    corner.x = 0.5 + (corner.x - 0.5) * pose.y;
    texel = (vec2(pose.x, renderer.x) + corner) / vec2({sprites.FRAMES}, {len(Sprite)});
    flash = pose.w;
}}"""
FRAGMENT_SHADER = """#version 330
in vec2 texel;
in float flash;
uniform sampler2D atlas;
out vec4 colour;
void main() {
    colour = texture(atlas, texel);
    colour.rgb = mix(colour.rgb, vec3(1), 0.85 * flash * step(0.9, colour.a));
}"""


def pointer(array: np.ndarray) -> Any:
    """Good for as long as the caller keeps the array."""
    return ray.ffi.cast("void *", array.ctypes.data)


def load_texture(pixels: np.ndarray) -> ray.Texture:
    height, width, _ = pixels.shape
    rgba = ray.PixelFormat.PIXELFORMAT_UNCOMPRESSED_R8G8B8A8
    return ray.load_texture_from_image(ray.Image(pointer(pixels), width, height, 1, rgba))


def instances(world: ecs.World, x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    """A row of `FIELDS` for each sprite in the view that is centred on (x, y), in the order to draw them."""
    layers = []
    for terms in LAYERS:
        found = world.query(Read[Position], Read[Pose], Read[Renderer], *terms)
        columns = [found.column(component, name) for component, names in FIELDS.items() for name in names]
        margin = columns[-1] / 2
        seen = np.flatnonzero(
            (abs(columns[0] - x) < half_width + margin) & (abs(columns[1] - y) < half_height + margin)
        )
        layers.append(np.stack([column[seen] for column in columns], axis=1, dtype=np.float32))
    return np.concatenate(layers)


class SpriteBatches:
    def __init__(self) -> None:
        self._atlas = load_texture(sprites.atlas())
        self._shader = ray.load_shader_from_memory(VERTEX_SHADER, FRAGMENT_SHADER)
        self._vertex_array = ray.rl_load_vertex_array()
        ray.rl_enable_vertex_array(self._vertex_array)
        self._buffer = ray.rl_load_vertex_buffer(ray.ffi.NULL, BATCH * INSTANCE_BYTES, True)
        for location, floats, offset in ((0, 2, 0), (1, 4, 8), (2, 2, 24)):
            ray.rl_set_vertex_attribute(location, floats, GL_FLOAT, False, INSTANCE_BYTES, offset)
            ray.rl_set_vertex_attribute_divisor(location, 1)
            ray.rl_enable_vertex_attribute(location)
        ray.rl_disable_vertex_array()

    def draw(self, world: ecs.World, x: float, y: float, half_width: float, half_height: float) -> None:
        rows = instances(world, x, y, half_width, half_height)
        view, kind = (
            np.array([x, y, half_width, half_height], np.float32),
            ray.ShaderUniformDataType.SHADER_UNIFORM_VEC4,
        )
        ray.rl_draw_render_batch_active()  # raylib's own pending shapes go underneath
        ray.rl_enable_shader(self._shader.id)
        ray.rl_set_uniform(ray.get_shader_location(self._shader, "view"), pointer(view), kind, 1)
        ray.rl_enable_texture(self._atlas.id)
        ray.rl_enable_vertex_array(self._vertex_array)
        for start in range(0, len(rows), BATCH):
            part = rows[start : start + BATCH]
            ray.rl_update_vertex_buffer(self._buffer, pointer(part), part.nbytes, 0)
            ray.rl_draw_vertex_array_instanced(0, 6, len(part))
        ray.rl_disable_vertex_array()
        ray.rl_disable_shader()
