// frame8 as one hand-fused loop over columns: the limit for any library.
#include "peer.hpp"
#include <cstdlib>
#include <sys/mman.h>

class Limit {
  static constexpr int fields = 14;
  // Columns that begin at the same offset in a page would share cache sets.
  static constexpr long stagger = 192, page = 4096;
  static constexpr long floats_in_cache_line = 16;
  long count;
  char *blocks[fields];
  float *columns[fields];

  void update(long begin, long end) {
    float *px = columns[0], *py = columns[1], *pz = columns[2], *vx = columns[3], *vy = columns[4],
          *vz = columns[5], *fx = columns[6], *fy = columns[7], *fz = columns[8], *inverse = columns[9],
          *hp = columns[10], *regen = columns[11], *age = columns[12], *heat = columns[13];
#pragma omp simd
    for (long i = begin; i < end; i++) {
      float x = 1.0f - 0.1f * vx[i], y = -9.8f - 0.1f * vy[i], z = 0.5f - 0.1f * vz[i];
      float u = vx[i] + x * inverse[i] * dt, v = vy[i] + y * inverse[i] * dt, w = vz[i] + z * inverse[i] * dt;
      float height = py[i] + v * dt;
      v = height < 0 ? 10.0f : v;
      float h = 0.9f * heat[i] + 0.001f * (u * u + v * v + w * w), life = hp[i] + (regen[i] - h) * dt;
      life = life > 0 ? life : 0;
      fx[i] = x; fy[i] = y; fz[i] = z; vx[i] = u; vy[i] = v; vz[i] = w;
      px[i] += u * dt; py[i] = __builtin_fabsf(height); pz[i] += w * dt;
      heat[i] = h; hp[i] = life < 100 ? life : 100; age[i] += dt;
    }
  }

public:
  explicit Limit(State start) : count(start.count) {
    size_t bytes = (count * sizeof(float) / page + 2) * page;
    for (int field = 0; field < fields; field++) {
      blocks[field] = static_cast<char *>(aligned_alloc(page, bytes));
#ifdef MADV_HUGEPAGE
      madvise(blocks[field], bytes, MADV_HUGEPAGE);
#endif
      columns[field] = reinterpret_cast<float *>(blocks[field] + stagger * field);
      std::copy_n(&start(field, 0), count, columns[field]);
    }
  }

  ~Limit() {
    for (char *block : blocks) free(block);
  }

  void frame(int threads) {
    long share = (count / threads / floats_in_cache_line + 1) * floats_in_cache_line;
    parallel_for(threads, threads,
                 [&](long part) { update(part * share, std::min(count, (part + 1) * share)); });
  }

  void read(State state) {
    for (int field = 0; field < fields; field++) std::copy_n(columns[field], count, &state(field, 0));
  }
};

EXPORT_PEER(frame8, Limit)
