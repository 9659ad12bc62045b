// tiny100 on EnTT. Named storages of one type run as 100 types would, and compile in a fraction of the time.
#include "storage.hpp"

struct Counter { float value; };
inline void count(Counter &counter) { counter.value += 1; }

template <bool raw_pages> struct Tiny {
  static constexpr int components = 100;
  entt::registry registry;
  std::vector<entt::storage_for_t<Counter> *> storages;

  explicit Tiny(State start) {
    for (int row = 0; row < components; row++) {
      storages.push_back(&registry.storage<Counter>(row));
      for (long i = 0; i < start.count; i++) storages[row]->emplace(registry.create(), start(row, i));
    }
  }

  void frame(int) {
    for (auto *storage : storages) {
      if constexpr (raw_pages) run_system<count>(storage->size(), 1, *storage);
      else entt::basic_view{*storage}.each([](Counter &counter) { count(counter); });
    }
  }

  void read(State state) {
    for (int row = 0; row < components; row++)
      for (long i = 0; i < state.count; i++)
        state(row, i) = storages[row]->get(storages[row]->data()[i]).value;
  }
};

EXPORT_PEER(views, Tiny<false>)
EXPORT_PEER(pages, Tiny<true>)
