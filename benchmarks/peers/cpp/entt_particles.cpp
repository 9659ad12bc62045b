// frame8 and mixed8 on EnTT.
#include "particles.hpp"
#include "storage.hpp"

using Particle = Layout<Position, Velocity, Force, Mass, Health, Age, Heat>;

// EnTT's default id has room for about a million entities.
enum class WideId : std::uint64_t {};

template <class Id> struct Particles {
  entt::basic_registry<Id> registry;
  template <class Component>
  using Storage = typename decltype(registry)::template storage_for_type<Component>;
  Storage<Position> &position = registry.template storage<Position>();
  Storage<Velocity> &velocity = registry.template storage<Velocity>();
  Storage<Force> &force = registry.template storage<Force>();
  Storage<Mass> &mass = registry.template storage<Mass>();
  Storage<Health> &health = registry.template storage<Health>();
  Storage<Age> &age = registry.template storage<Age>();
  Storage<Heat> &heat = registry.template storage<Heat>();

  void read(State state) { Particle::read_all(registry, state); }
};

// One owning group keeps all seven storages in the same order.
struct Frame8 : Particles<WideId> {
  explicit Frame8(State start) {
    registry.group<Position, Velocity, Force, Mass, Health, Age, Heat>();
    Particle::spawn_all(registry, start);
  }

  void frame(int threads) {
    long count = position.size();
    run_system<weigh>(count, threads, force);
    run_system<drag>(count, threads, force, velocity);
    run_system<accelerate>(count, threads, velocity, force, mass);
    run_system<advance>(count, threads, position, velocity);
    run_system<bounce>(count, threads, position, velocity);
    run_system<warm>(count, threads, heat, velocity);
    run_system<burn>(count, threads, health, heat);
    run_system<grow>(count, threads, age);
  }
};

// The same eight systems, fused by hand. The bounce doesn't branch, so that a loop over this vectorizes.
inline void all_systems(Position &p, Velocity &v, Force &f, Mass &m, Health &life, Age &a, Heat &h) {
  weigh(f), drag(f, v), accelerate(v, f, m), advance(p, v);
  v.y = p.y < 0 ? 10.0f : v.y;
  p.y = std::fabs(p.y);
  warm(h, v), burn(life, h), grow(a);
}

struct Fused : Frame8 {
  using Frame8::Frame8;

  void frame(int threads) {
    run_system<all_systems>(position.size(), threads, position, velocity, force, mass, health, age, heat);
  }
};

// A storage can belong to one owning group, so three groups pair them up and only Velocity is looked up.
// Entities arrive sorted by archetype, which keeps those look-ups nearly sequential.
struct Mixed8 : Particles<entt::entity> {
  long massive, burning;

  explicit Mixed8(State start) {
    registry.group<Position, Velocity>();
    auto with_mass = registry.group<Force, Mass>();
    auto with_heat = registry.group<Health, Heat>();
    Particle::spawn_all(registry, start);
    massive = with_mass.size();
    burning = with_heat.size();
  }

  void frame(int threads) {
    const entt::entity *forced = force.data(), *heated = heat.data();
    run_system<weigh>(force.size(), threads, force);
    each_row(force.size(), threads, [&](long row, Force &f) { drag(f, velocity.get(forced[row])); }, force);
    each_row(
        massive, threads, [&](long row, Force &f, Mass &m) { accelerate(velocity.get(forced[row]), f, m); },
        force, mass);
    run_system<advance>(position.size(), threads, position, velocity);
    run_system<bounce>(position.size(), threads, position, velocity);
    each_row(heat.size(), threads, [&](long row, Heat &h) { warm(h, velocity.get(heated[row])); }, heat);
    run_system<burn>(burning, threads, health, heat);
    run_system<grow>(age.size(), threads, age);
  }
};

EXPORT_PEER(frame8, Frame8)
EXPORT_PEER(fused, Fused)
EXPORT_PEER(mixed8, Mixed8)
