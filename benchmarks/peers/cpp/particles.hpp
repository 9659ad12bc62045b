// The components and systems of frame8.
#pragma once
#include "peer.hpp"

struct Position { float x, y, z; };
struct Velocity { float x, y, z; };
struct Force { float x, y, z; };
struct Mass { float inverse; };
struct Health { float hp, regen; };
struct Age { float seconds; };
struct Heat { float value; };

inline void weigh(Force &f) { f = {1.0f, -9.8f, 0.5f}; }
inline void drag(Force &f, const Velocity &v) { f.x -= 0.1f * v.x; f.y -= 0.1f * v.y; f.z -= 0.1f * v.z; }
inline void accelerate(Velocity &v, const Force &f, const Mass &m) {
  v.x += f.x * m.inverse * dt; v.y += f.y * m.inverse * dt; v.z += f.z * m.inverse * dt;
}
inline void advance(Position &p, const Velocity &v) { p.x += v.x * dt; p.y += v.y * dt; p.z += v.z * dt; }
inline void bounce(Position &p, Velocity &v) { if (p.y < 0) { p.y = -p.y; v.y = 10; } }
inline void warm(Heat &h, const Velocity &v) {
  h.value = 0.9f * h.value + 0.001f * (v.x * v.x + v.y * v.y + v.z * v.z);
}
inline void burn(Health &life, const Heat &h) {
  float hp = life.hp + (life.regen - h.value) * dt;
  hp = hp > 0 ? hp : 0;
  life.hp = hp < 100 ? hp : 100;
}
inline void grow(Age &a) { a.seconds += dt; }
