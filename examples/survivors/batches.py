"""Draws each table of the world in one instanced call. Python never touches a single entity."""

from typing import Any

import numpy as np
import pyray as ray

import ecsjobs as ecs
from ecsjobs import Read

from . import sprites
from .data import Pose, Position, Renderer, Sprite

BATCH = 16_384
GL_FLOAT = 0x1406

VERTEX_SHADER = f"""#version 330
layout(location = 0) in vec2 place;
layout(location = 1) in vec4 pose;  // frame, facing, angle, flash
uniform vec4 view;                  // the centre, then the half extents
uniform vec4 renderer;              // sprite, size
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


class SpriteBatches:
    def __init__(self) -> None:
        self._atlas = load_texture(sprites.atlas())
        self._shader = ray.load_shader_from_memory(VERTEX_SHADER, FRAGMENT_SHADER)
        self._vertex_array = ray.rl_load_vertex_array()
        ray.rl_enable_vertex_array(self._vertex_array)
        self._buffer = ray.rl_load_vertex_buffer(ray.ffi.NULL, BATCH * 24, True)
        for location, floats, offset in ((0, 2, 0), (1, 4, 8)):
            ray.rl_set_vertex_attribute(location, floats, GL_FLOAT, False, 24, offset)
            ray.rl_set_vertex_attribute_divisor(location, 1)
            ray.rl_enable_vertex_attribute(location)
        ray.rl_disable_vertex_array()

    def draw(self, world: ecs.World, x: float, y: float, half_width: float, half_height: float) -> None:
        """Draw what lies in the view that is centred on (x, y)."""
        batches = []
        for renderer, pos, pose in world.query(Read[Renderer], Read[Position], Read[Pose]).arrays():
            sprite, size = renderer.sprite[0], renderer.size[0]  # shared: the same in every row
            margin = size / 2
            seen = (abs(pos.x - x) < half_width + margin) & (abs(pos.y - y) < half_height + margin)
            columns = (pos.x, pos.y, pose.frame, pose.facing, pose.angle, pose.flash)
            rows = np.flatnonzero(seen)
            batches.append((sprite, size, np.stack([c[rows] for c in columns], axis=1)))

        ray.rl_draw_render_batch_active()  # raylib's own pending shapes go underneath
        self._set("view", x, y, half_width, half_height)
        ray.rl_enable_texture(self._atlas.id)
        ray.rl_enable_vertex_array(self._vertex_array)
        for sprite, size, instances in sorted(batches, key=lambda batch: batch[0]):
            self._set("renderer", sprite, size, 0, 0)
            for start in range(0, len(instances), BATCH):
                part = instances[start : start + BATCH]
                ray.rl_update_vertex_buffer(self._buffer, pointer(part), part.nbytes, 0)
                ray.rl_draw_vertex_array_instanced(0, 6, len(part))
        ray.rl_disable_vertex_array()
        ray.rl_disable_shader()

    def _set(self, uniform: str, *values: float) -> None:
        vector, kind = np.array(values, np.float32), ray.ShaderUniformDataType.SHADER_UNIFORM_VEC4
        ray.rl_enable_shader(self._shader.id)
        ray.rl_set_uniform(ray.get_shader_location(self._shader, uniform), pointer(vector), kind, 1)
