// The C interface that peers/native.py drives. A state is an array [rows][count], mostly of float32.
#pragma once
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <omp.h>
#include <vector>

constexpr float dt = 1.0f / 60;

template <class Value> struct StateOf {
  Value *values;
  long count;
  StateOf(void *values, long count) : values(static_cast<Value *>(values)), count(count) {}
  Value &operator()(long row, long entity) const { return values[row * count + entity]; }
};
using State = StateOf<float>;

// One thread skips OpenMP altogether, since even a team of one costs time.
template <class Body> void parallel_for(long count, int threads, Body body) {
  if (threads == 1) {
    for (long i = 0; i < count; i++) body(i);
    return;
  }
#pragma omp parallel for num_threads(threads) schedule(static)
  for (long i = 0; i < count; i++) body(i);
}

template <class Peer> double time_frames(Peer &peer, long frames, int threads) {
  auto start = std::chrono::steady_clock::now();
  for (long frame = 0; frame < frames; frame++) {
    peer.frame(threads);
    asm volatile("" ::: "memory");  // or the compiler may merge frames
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

#define EXPORT extern "C" __attribute__((visibility("default")))
#define EXPORT_PEER(name, ...)                                                                          \
  using name##_peer = __VA_ARGS__;                                                                      \
  EXPORT void *name##_create(void *values, long count) { return new name##_peer({values, count}); }     \
  EXPORT double name##_run(name##_peer *peer, long frames, int threads) {                               \
    return time_frames(*peer, frames, threads);                                                         \
  }                                                                                                     \
  EXPORT void name##_read(name##_peer *peer, void *values, long count) { peer->read({values, count}); } \
  EXPORT void name##_destroy(name##_peer *peer) { delete peer; }
