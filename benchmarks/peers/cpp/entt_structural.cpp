// churn and add_remove on EnTT: threads note what must change, then one applies it through range calls.
#include "particles.hpp"
#include "storage.hpp"

struct Lifetime { float frames; };
struct Mark { float lineage; };
struct Charge { float value; };
struct Boost { float value; };

// Entities that a parallel loop picked, each with a value. Every thread fills its own part.
template <class Value> class Picked {
public:
  struct alignas(64) Part {
    std::vector<entt::entity> entities;
    std::vector<Value> values;
  };
  std::vector<Part> parts;

  void reset(int threads) {
    parts.resize(threads);
    for (Part &part : parts) part.entities.clear(), part.values.clear();
  }

  void add(entt::entity entity, Value value) {
    Part &part = parts[parts.size() == 1 ? 0 : omp_get_thread_num()];
    part.entities.push_back(entity);
    part.values.push_back(value);
  }
};

// A group speeds the loop up and slows spawning down, so both ways are timed.
// Every storage of EnTT is a sparse set, so a sparse component is one more, outside the group.
template <bool grouped, bool marked> struct Churn {
  using Mortal = std::conditional_t<marked, Layout<Position, Velocity, Lifetime, Mark>,
                                    Layout<Position, Velocity, Lifetime>>;
  static constexpr float lifetime = 10;
  entt::registry registry;
  Picked<Velocity> expired;
  std::vector<Mark> marks;

  explicit Churn(State start) {
    if constexpr (grouped) registry.group<Position, Velocity, Lifetime>();
    Mortal::spawn_all(registry, start);
  }

  void frame(int threads) {
    auto &position = registry.storage<Position>();
    auto &velocity = registry.storage<Velocity>();
    auto &life = registry.storage<Lifetime>();
    const entt::entity *moving = position.data(), *living = life.data();
    long count = position.size();
    auto look_up_and_advance = [&](long row, Position &p) { advance(p, velocity.get(moving[row])); };
    if constexpr (grouped) run_system<advance>(count, threads, position, velocity);
    else each_row(count, threads, look_up_and_advance, position);
    expired.reset(threads);
    auto expire = [&](long row, Lifetime &left) {
      if (--left.frames <= 0) expired.add(living[row], velocity.get(living[row]));
    };
    each_row(count, threads, expire, life);
    for (auto &[entities, velocities] : expired.parts) {
      auto first = entities.begin(), last = entities.end();
      registry.destroy(first, last);
      registry.create(first, last);
      registry.insert<Position>(first, last);
      registry.insert<Velocity>(first, last, velocities.begin());
      registry.insert<Lifetime>(first, last, Lifetime{lifetime});
      if constexpr (marked) {
        marks.clear();
        for (const Velocity &v : velocities) marks.push_back({v.x});
        registry.insert<Mark>(first, last, marks.begin());
      }
    }
  }

  void read(State state) { Mortal::read_all(registry, state); }
};

struct AddRemove {
  using Charged = Layout<Position, Velocity, Charge, Boost>;
  entt::registry registry;
  Picked<Boost> charged;

  explicit AddRemove(State start) { Charged::spawn_all(registry, start); }

  // Both frames of a cycle.
  void frame(int threads) {
    auto &position = registry.storage<Position>();
    auto &charge = registry.storage<Charge>();
    auto &boost = registry.storage<Boost>();
    charged.reset(threads);
    auto pick = [&, entities = charge.data()](long row, Charge &c) {
      if (c.value > 0) charged.add(entities[row], {c.value});
    };
    each_row(charge.size(), threads, pick, charge);
    for (auto &[entities, boosts] : charged.parts)
      boost.insert(entities.begin(), entities.end(), boosts.begin());

    auto spend = [&, entities = boost.data()](long row, Boost &b) {
      position.get(entities[row]).x += b.value;
    };
    each_row(boost.size(), threads, spend, boost);
    registry.clear<Boost>();
  }

  void read(State state) { Charged::read_all(registry, state); }
};

EXPORT_PEER(churn_group, Churn<true, false>)
EXPORT_PEER(marked_churn_views, Churn<false, true>)
EXPORT_PEER(marked_churn_group, Churn<true, true>)
EXPORT_PEER(churn_views, Churn<false, false>)
EXPORT_PEER(add_remove, AddRemove)
