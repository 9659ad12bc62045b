// simple_insert, frag_iter, schedule and heavy_compute on EnTT. reference/bench_suite.py gives their states.
#include "storage.hpp"
#include <optional>

struct Transform { float m[16]; };
struct Position { float x, y, z; };
struct Rotation { float x, y, z; };
struct Velocity { float x, y, z; };
using Placed = Layout<Transform, Position, Rotation, Velocity>;

struct SimpleInsert {
  std::optional<entt::registry> registry;
  std::vector<entt::entity> entities;

  explicit SimpleInsert(State start) : entities(start.count) {}

  template <class Component> void insert(Component value) {
    auto &storage = registry->storage<Component>();
    storage.reserve(entities.size());
    storage.insert(entities.begin(), entities.end(), value);
  }

  void frame(int) {
    registry.emplace();
    registry->storage<entt::entity>().reserve(entities.size());
    registry->create(entities.begin(), entities.end());
    insert(Transform{{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}});
    insert(Position{1, 0, 0});
    insert(Rotation{1, 0, 0});
    insert(Velocity{1, 0, 0});
  }

  void read(State state) { Placed::read_all(*registry, state); }
};

template <char name> struct Letter { float value; };
using A = Letter<'A'>;
using B = Letter<'B'>;
using C = Letter<'C'>;
using D = Letter<'D'>;
using E = Letter<'E'>;

inline void twice(A &data) { data.value *= 2; }

// A sparse set keeps all the data together, whatever else its entities have.
template <bool raw_pages> struct FragIter {
  static constexpr long kinds = 26;
  entt::registry registry;
  entt::storage_for_t<A> &data = registry.storage<A>();

  explicit FragIter(State start) {
    Layout<A>::spawn_all(registry, start);
    for (long i = 0; i < start.count; i++) registry.storage<B>(i * kinds / start.count).emplace(data.data()[i]);
  }

  void frame(int) {
    if constexpr (raw_pages) run_system<twice>(data.size(), 1, data);
    else entt::basic_view{data}.each([](A &a) { twice(a); });
  }

  void read(State state) { Layout<A>::read_all(registry, state); }
};

template <class One, class Other> void exchange(One &one, Other &other) { std::swap(one.value, other.value); }

template <bool grouped> struct Schedule {
  using Letters = Layout<A, B, C, D, E>;
  entt::registry registry;
  entt::storage_for_t<A> &a = registry.storage<A>();
  entt::storage_for_t<B> &b = registry.storage<B>();
  entt::storage_for_t<C> &c = registry.storage<C>();
  entt::storage_for_t<D> &d = registry.storage<D>();
  entt::storage_for_t<E> &e = registry.storage<E>();

  explicit Schedule(State start) {
    if constexpr (grouped) registry.group<A, B>(), registry.group<C, D>();
    Letters::spawn_all(registry, start);
  }

  template <class One, class Other> static void through_view(One &one, Other &other) {
    entt::basic_view{one, other}.each([](auto &x, auto &y) { exchange(x, y); });
  }

  void frame(int threads) {
    if constexpr (grouped) {
      // Only one group can own C, so the third system looks it up.
      run_system<exchange<A, B>>(a.size(), threads, a, b);
      run_system<exchange<C, D>>(d.size(), threads, c, d);
      each_row(e.size(), threads, [&, ids = e.data()](long row, E &own) { exchange(c.get(ids[row]), own); }, e);
    } else {
      // The first system runs beside the two that share C, as in the original.
      parallel_for(2, threads, [&](long part) {
        if (part == 0) through_view(a, b);
        else through_view(c, d), through_view(c, e);
      });
    }
  }

  void read(State state) { Letters::read_all(registry, state); }
};

// From the 2 x 2 minors of the upper and lower halves.
inline Transform inverse(const Transform &matrix) {
  auto [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = matrix.m;
  float u0 = a * f - b * e, u1 = a * g - c * e, u2 = a * h - d * e;
  float u3 = b * g - c * f, u4 = b * h - d * f, u5 = c * h - d * g;
  float v0 = i * n - j * m, v1 = i * o - k * m, v2 = i * p - l * m;
  float v3 = j * o - k * n, v4 = j * p - l * n, v5 = k * p - l * o;
  float scale = 1 / (u0 * v5 - u1 * v4 + u2 * v3 + u3 * v2 - u4 * v1 + u5 * v0);
  return {{(f * v5 - g * v4 + h * v3) * scale, (c * v4 - b * v5 - d * v3) * scale,
           (n * u5 - o * u4 + p * u3) * scale, (k * u4 - j * u5 - l * u3) * scale,
           (g * v2 - e * v5 - h * v1) * scale, (a * v5 - c * v2 + d * v1) * scale,
           (o * u2 - m * u5 - p * u1) * scale, (i * u5 - k * u2 + l * u1) * scale,
           (e * v4 - f * v2 + h * v0) * scale, (b * v2 - a * v4 - d * v0) * scale,
           (m * u4 - n * u2 + p * u0) * scale, (j * u2 - i * u4 - l * u0) * scale,
           (f * v1 - e * v3 - g * v0) * scale, (a * v3 - b * v1 + c * v0) * scale,
           (n * u1 - m * u3 - o * u0) * scale, (i * u3 - j * u1 + k * u0) * scale}};
}

struct HeavyCompute {
  static constexpr int inversions = 101;
  entt::registry registry;

  explicit HeavyCompute(State start) {
    registry.group<Transform, Position>();
    Placed::spawn_all(registry, start);
  }

  // All the entities fit in one page, so the threads share them by row.
  void frame(int threads) {
    auto transforms = registry.storage<Transform>().rbegin();
    auto positions = registry.storage<Position>().rbegin();
    parallel_for(registry.storage<Position>().size(), threads, [&](long row) {
      Transform matrix = transforms[row];
      for (int turn = 0; turn < inversions; turn++) matrix = inverse(matrix);
      transforms[row] = matrix;
      auto dot = [old = positions[row]](const float *m) { return old.x * m[0] + old.y * m[1] + old.z * m[2]; };
      positions[row] = {dot(matrix.m), dot(matrix.m + 4), dot(matrix.m + 8)};
    });
  }

  void read(State state) { Placed::read_all(registry, state); }
};

EXPORT_PEER(simple_insert, SimpleInsert)
EXPORT_PEER(frag_views, FragIter<false>)
EXPORT_PEER(frag_pages, FragIter<true>)
EXPORT_PEER(schedule_views, Schedule<false>)
EXPORT_PEER(schedule_groups, Schedule<true>)
EXPORT_PEER(heavy_compute, HeavyCompute)
