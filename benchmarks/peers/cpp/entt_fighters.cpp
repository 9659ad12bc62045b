// seven_systems on EnTT. reference/fighters.py gives the state.
#include "storage.hpp"

constexpr float step = 1.0f / 64;
constexpr unsigned width = 320, height = 240;
enum Status { spawning, dead, alive };

constexpr std::uint32_t rotated(std::uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

struct Position { float x, y; };
struct Velocity { float x, y; };
struct Data {
  double clock;
  std::int32_t ticks;
  std::uint32_t drawn, s0, s1, s2, s3;
  bool flag;

  // xoshiro128**
  std::uint32_t draw() {
    auto a = s0, b = s1, c = s2, d = s3;
    s0 = a ^ b ^ d, s1 = a ^ b ^ c, s2 = a ^ c ^ (b << 9), s3 = rotated(b ^ d, 11);
    return rotated(b * 5, 7) * 9;
  }
};
struct Player { std::int32_t role; };
struct Health { std::int32_t hp, most, status; };
struct Damage { std::int32_t attack, defence; };
struct Sprite { std::uint8_t character; };

inline void advance(Position &p, const Velocity &v) { p.x += v.x * step, p.y += v.y * step; }

inline void tick(Data &data) {
  data.ticks = (data.ticks + 1) % 1'000'000;
  data.clock += 0.0001 * step;
  data.flag = !data.flag;
  data.drawn = data.draw();
}

inline void steer(const Position &p, Velocity &v, Data &data) {
  if (data.ticks % 10) return;
  auto first = data.draw(), second = data.draw();
  bool below = p.x > p.y;
  v.x = below ? int(first % 17) - 7 : int(first % 6);
  v.y = below ? int(second % 6) : int(second % 17) - 7;
}

// This and the next two choose between values and don't branch: who dies when is hard to predict.
inline void revive(Health &health) {
  auto [hp, most, status] = health;
  bool dying = (hp <= 0) & (status != dead), reborn = (hp == 0) & (status == dead);
  bool full = reborn | ((hp >= most) & (status != alive));
  health.hp = dying ? 0 : full ? most : hp;
  health.status = dying ? dead : reborn ? spawning : alive;
}

inline void hurt(Health &health, const Damage &damage) {
  int hp = health.hp, loss = std::max(damage.attack - damage.defence, 0);
  health.hp = hp > 0 ? std::max(hp - loss, 0) : hp;
}

inline void dress(Sprite &sprite, const Player &player, const Health &health) {
  static constexpr char characters[3][4] = {"___", "|||", "hk@"};
  sprite.character = characters[health.status][player.role];
}

// Calls visit(field) for each field, in the order of a state's rows.
template <class Visit>
void each_field(Visit visit, Position &p, Velocity &v, Data &d, Player &player, Health &h, Damage &damage,
                Sprite &sprite) {
  [&](auto &...fields) { (visit(fields), ...); }(p.x, p.y, v.x, v.y, d.ticks, d.clock, d.flag, d.drawn, d.s0,
                                                 d.s1, d.s2, d.s3, player.role, h.hp, h.most, h.status,
                                                 damage.attack, damage.defence, sprite.character);
}

template <bool grouped, class... Component> struct World {
  entt::registry registry;
  std::vector<entt::entity> entities;
  std::vector<std::uint8_t> screen = std::vector<std::uint8_t>(width * height);

  explicit World(StateOf<double> start) : entities(start.count) {
    if constexpr (grouped) registry.group<Component...>();
    registry.create(entities.begin(), entities.end());
    for (long column = 0; column < start.count; column++) {
      (registry.emplace<Component>(entities[column]), ...);
      long row = 0;
      auto load_field = [&](auto &field) { field = start(row++, column); };
      each_field(load_field, registry.get<Component>(entities[column])...);
    }
  }

  template <auto system, class... Used> void run(int threads) {
    if constexpr (grouped) run_system<system>(entities.size(), threads, registry.storage<Used>()...);
    else registry.view<Used...>().each([](Used &...components) { system(components...); });
  }

  void frame(int threads) {
    run<advance, Position, Velocity>(threads);
    run<tick, Data>(threads);
    run<steer, Position, Velocity, Data>(threads);
    run<revive, Health>(threads);
    run<hurt, Health, Damage>(threads);
    run<dress, Sprite, Player, Health>(threads);
    // On one thread and in the order of creation, which decides who is seen in a shared cell.
    auto render = [cells = screen.data()](long, const Position &p, const Sprite &sprite) {
      unsigned column = int(p.x), row = int(p.y);
      if ((column < width) & (row < height)) cells[row * width + column] = sprite.character;
    };
    each_row(entities.size(), 1, render, registry.storage<Position>(), registry.storage<Sprite>());
  }

  void read(StateOf<double> state) {
    for (long column = 0; column < state.count; column++) {
      long row = 0;
      auto store_field = [&](auto &field) { state(row++, column) = field; };
      each_field(store_field, registry.get<Component>(entities[column])...);
      auto [x, y] = registry.get<Position>(entities[column]);
      unsigned across = int(x), down = int(y);
      state(row, column) = across < width && down < height ? screen[down * width + across] : 0;
    }
  }
};

template <bool grouped>
using Fighters = World<grouped, Position, Velocity, Data, Player, Health, Damage, Sprite>;

EXPORT_PEER(views, Fighters<false>)
EXPORT_PEER(group, Fighters<true>)
