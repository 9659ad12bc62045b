// EnTT at its fastest: plain loops over a storage's pages, which vectorize and split across threads.
#pragma once
#include "peer.hpp"
#include <cstdlib>
#include <cstring>
#include <entt/entity/registry.hpp>

// Calls body(first row, rows, pages...) for the first `count` rows of storages that are in the same order.
template <class Body, class... Storage>
void each_page(long count, int threads, Body body, Storage &...storages) {
  constexpr long page_size = ENTT_PACKED_PAGE;
  parallel_for((count + page_size - 1) / page_size, threads, [&](long page) {
    long first = page * page_size;
    body(first, std::min(page_size, count - first), storages.raw()[page]...);
  });
}

// Calls body(row, components...) for each of those rows.
template <class Body, class... Storage>
void each_row(long count, int threads, Body body, Storage &...storages) {
  auto loop = [&](long first, long rows, auto *__restrict... components) {
    for (long i = 0; i < rows; i++) body(first + i, components[i]...);
  };
  each_page(count, threads, loop, storages...);
}

// The same, for a system that takes only components. Its rows are independent, and unless GCC is told so,
// it vectorizes no loop over many storages.
template <auto system, class... Storage> void run_system(long count, int threads, Storage &...storages) {
  auto loop = [](long, long rows, auto *__restrict... components) __attribute__((flatten)) {
#pragma GCC ivdep
    for (long i = 0; i < rows; i++) system(components[i]...);
  };
  each_page(count, threads, loop, storages...);
}

template <class Component> constexpr long field_count = sizeof(Component) / sizeof(float);

// A component is a struct of floats, held in a state's rows from `row` on. NaN means absent.
template <class Component, class Registry>
void load(Registry &registry, typename Registry::entity_type entity, State state, long row, long column) {
  if (std::isnan(state(row, column))) return;
  float fields[field_count<Component>];
  for (float &field : fields) field = state(row++, column);
  Component component;
  std::memcpy(&component, fields, sizeof component);
  registry.template emplace<Component>(entity, component);
}

template <class Component, class Registry>
void store(Registry &registry, typename Registry::entity_type entity, State state, long row, long column) {
  const Component *component = registry.template try_get<Component>(entity);
  if (!component) return;
  float fields[field_count<Component>];
  std::memcpy(fields, component, sizeof fields);
  for (float field : fields) state(row++, column) = field;
}

// Moves entities between a registry and a state whose rows are these components' fields, in order.
template <class... Component> struct Layout {
  template <class Registry> static void spawn_all(Registry &registry, State state) {
    for (long column = 0; column < state.count; column++) {
      auto entity = registry.create();
      long row = 0;
      ((load<Component>(registry, entity, state, row, column), row += field_count<Component>), ...);
    }
  }

  // An entity's column is its index, which is its place in the order of creation until one is destroyed.
  template <class Registry> static void read_all(Registry &registry, State state) {
    for (auto entity : registry.template view<typename Registry::entity_type>()) {
      long row = 0, column = entt::to_entity(entity);
      if (column >= state.count) std::abort();
      ((store<Component>(registry, entity, state, row, column), row += field_count<Component>), ...);
    }
  }
};
