// A tile of queries walks its keys a block at a time, with an online softmax.
#include <cmath>

#include "tierline/simd/operators.hpp"

namespace tierline::simd {
namespace {

using kernels::Attention;
using kernels::ConstMatrix;

/// Up to here, a tile would leave most lanes of a panel idle.
constexpr Count most_decoding_rows = 16;
constexpr Count longest_run = 16;
constexpr float masked = -std::numeric_limits<float>::infinity();

/// Some new tokens of one sequence, with some query heads of one head of the cache. Its rows go token by
/// token.
struct QueryTile {
  Count sequence = 0;
  Count cache_head = 0;
  Range tokens;
  Range heads;

  [[nodiscard]] Count rows() const { return tokens.size() * heads.size(); }
  [[nodiscard]] Count token_of(Count row) const { return tokens.first + (row / heads.size()); }
  [[nodiscard]] Count head_of(Count row) const { return heads.first + (row % heads.size()); }
};

/// Cuts the queries as the ledger does: a short tile is filled with the other heads of its group.
struct QueryTiling {
  const Attention& attention;
  Count tile_rows;
  Count group = query_heads(attention) / attention.paging.heads;
  Count tokens = std::min(new_tokens(attention), tile_rows);
  Count heads = std::min(tile_rows / tokens, group);
  Count bands = ceil_div(new_tokens(attention), tokens);
  Count passes = ceil_div(group, heads);

  [[nodiscard]] Count count() const { return attention.sequences * attention.paging.heads * passes * bands; }

  /// The last tokens see the most keys, and go first, so that the threads end together.
  [[nodiscard]] QueryTile tile(Count index) const {
    const Count pair = index / bands / passes;
    const Count cache_head = pair % attention.paging.heads;
    return {pair / attention.paging.heads, cache_head,
            run_of(Range{0, new_tokens(attention)}, tokens, bands - 1 - (index % bands)),
            run_of(Range{cache_head * group, (cache_head + 1) * group}, heads, index / bands % passes)};
  }
};

/// For each row of a tile: the sum of the weighted values, and what that is relative to.
struct Partial {
  Floats sums;
  Running* running = nullptr;
};

struct TileWalk {
  const Attention& attention;
  Worker& worker;
  QueryTile tile;
  Count block;  ///< keys at a time

  const Loops& loops = worker.loops;
  Count size = head_size(attention);
  Count rows = tile.rows();

  [[nodiscard]] Range seen_by(Count row) const {
    return visible_to(attention, tile.sequence, tile.token_of(row));
  }
  [[nodiscard]] Range seen_by(Range some) const {
    return {seen_by(some.first).first, seen_by(some.end - 1).end};
  }
  [[nodiscard]] Count row_in_operand(Count row) const {
    return (tile.sequence * new_tokens(attention)) + tile.token_of(row);
  }

  [[nodiscard]] Floats load_queries(float scale) const {
    const Floats queries = worker.take(rows, size);
    for (Count row = 0; row < rows; ++row) {
      worker.load(attention.queries, row_in_operand(row), tile.head_of(row) * size,
                  row_of(queries, row, size));
      loops.scale(row_of(queries, row, size), scale / std::sqrt(static_cast<float>(size)));
    }
    return queries;
  }

  /// The row of the first of `keys`, and how many of them follow it in its page.
  [[nodiscard]] Range place_of(Range keys) const {
    const kernels::Paging& paging = attention.paging;
    const Count row = cache_row(paging, tile.sequence, keys.first, tile.cache_head);
    return {row, row + std::min(keys.size(), paging.page_tokens - (keys.first % paging.page_tokens))};
  }

  void load_entries(const ConstMatrix& cache, Range keys, Floats to) const {
    for (Count done = 0; done < keys.size();) {
      const Range place = place_of({keys.first + done, keys.end});
      ConstMatrix run = part_of(cache, place, {0, size});
      run.stride *= token_step(attention.paging);
      worker.load(run, {0, run.rows}, {0, size}, to.from(done));
      done += run.rows;
    }
  }

  /// The short runs that a block of `keys` is stored in, then those of its values, then the first few of the
  /// `later` keys. Returns how many the block's keys have.
  Count list_runs(Range keys, Range later, std::vector<Range>& places, std::vector<Stored>& runs) const {
    const Count key_stride = stride_of(attention.keys);
    const Count value_stride = stride_of(attention.values);
    const Count step = token_step(attention.paging);
    const auto run_at = [&](const ConstMatrix& cache, Count stride, Range place) {
      return Stored{static_cast<const std::byte*>(cache.data) + (place.first * stride), stride * step,
                    place.size()};
    };
    places.clear();
    for (; keys.size() > 0; keys.first += places.back().size())
      places.push_back(place_of(run_of(keys, longest_run, 0)));
    runs.clear();
    for (const Range place : places) runs.push_back(run_at(attention.keys, key_stride, place));
    for (const Range place : places) runs.push_back(run_at(attention.values, value_stride, place));
    for (Count r = 0; r < side_by_side && later.size() > 0; ++r, later.first += runs.back().rows)
      runs.push_back(run_at(attention.keys, key_stride, place_of(run_of(later, longest_run, 0))));
    return std::ssize(places);
  }

  /// Calls `use(first, run)` for `some` of the runs. Pages can lie anywhere, so each four runs fetch the next
  /// four.
  template <class Use>
  void for_each_run(std::span<const Stored> runs, Range some, const Use& use) const {
    Count first = 0;
    for (Count index = some.first; index < some.end; first += runs[index++].rows) {
      Stored run = runs[index];
      const Count turn = index % side_by_side;
      for (Count r = 0; r < side_by_side; ++r) {
        const Stored& later = runs[std::min<Count>(index - turn + side_by_side + r, std::ssize(runs) - 1)];
        run.soon[r] = later.data + (turn * later.rows / side_by_side * later.stride);
      }
      use(first, run);
    }
    worker.moved_bytes += first * kernels::row_bytes(attention.keys.type, size);
  }

  void add_values(Type type, const Stored& values, ConstFloats weights, Floats sums) const {
    for (Count column = 0; column < size; column += loops.panel) {
      Stored panel = values;
      panel.data += column * kernels::bytes_in_block(type);
      for (const std::byte*& soon : panel.soon) soon += column * kernels::bytes_in_block(type);
      loops.outer[type](
          {.left = weights, .rows = rows, .right = panel, .sums = sums.from(0, column), .adds = true});
    }
  }

  /// For a few queries: the cache is multiplied as it is loaded, with a lane for each element of a head.
  void decode(Range all, const Partial& partial) const {
    const Type type = attention.keys.type;
    const Floats queries = load_queries(attention.keys.scale);
    const Floats scores = worker.take(rows, block + 4);
    const Count width = round_up(size, loops.panel);
    const Floats sums = worker.take(rows, width);
    const Floats padded = worker.take(width > size ? block : 0, width);
    std::fill(sums[0], sums[rows], 0);
    if (width > size) std::fill(padded[0], padded[block], 0);
    std::vector<Range> places;
    std::vector<Stored> runs;
    for (Count index = 0; index * block < all.size(); ++index) {
      const Range keys = run_of(all, block, index);
      const Count count = list_runs(keys, {keys.end, all.end}, places, runs);
      for_each_run(runs, {0, count}, [&](Count first, const Stored& run) {
        loops.dots[type]({queries, rows, run, size, scores.from(0, first)});
      });
      for (Count row = 0; row < rows; ++row) {
        const Range seen = seen_by(row);
        std::fill_n(scores[row], std::clamp<Count>(seen.first - keys.first, 0, keys.size()), masked);
        std::fill(scores[row] + std::clamp<Count>(seen.end - keys.first, 0, keys.size()),
                  scores[row] + keys.size(), masked);
        loops.scale(row_of(sums, row, size),
                    loops.weigh_row(row_of(scores, row, keys.size()), partial.running[row]));
      }
      if (width > size) {
        load_entries(attention.values, keys, padded);
        add_values(Type::fp32, stored(padded, keys.size()), scores, sums);
        continue;
      }
      for_each_run(runs, {count, 2 * count}, [&](Count first, const Stored& run) {
        add_values(type, run, scores.from(0, first), sums);
      });
    }
    for (Count row = 0; row < rows; ++row) {
      if (width == size) loops.scale(row_of(sums, row, size), attention.values.scale);
      std::copy_n(sums[row], size, partial.sums[row]);
    }
  }

  /// `scores` has a row for each of `keys`, and a column for each of `some` rows.
  void mask(Range some, Range keys, Floats scores) const {
    if (seen_by(some.end - 1).first <= keys.first && seen_by(some.first).end >= keys.end) return;
    for (Count row = some.first; row < some.end; ++row) {
      const Range seen = seen_by(row);
      const auto hide = [&](Count first, Count end) {
        for (Count key = first; key < end; ++key) scores[key - keys.first][row - some.first] = masked;
      };
      hide(keys.first, std::min(seen.first, keys.end));
      hide(std::max(seen.end, keys.first), keys.end);
    }
  }

  /// For many queries: with a lane for each of them, scores and sums are transposed. Then keys and values are
  /// used just as they lie, and the softmax needs no sum across lanes.
  void flash(Range all, const Partial& partial) const {
    const Count panel = loops.panel;
    const Count panels = ceil_div(rows, panel);
    // A panel's rows: its queries, their sums, their largest scores and the totals of their weights.
    const Count height = (2 * size) + 2;
    const Floats state{worker.take(panels * height * panel).data(), panel};
    const Floats queries = load_queries(1);
    std::fill(state[0], state[panels * height], 0);
    for (Count p = 0; p < panels; ++p) {
      loops.transpose(queries.from(p * panel), run_of(Range{0, rows}, panel, p).size(), size,
                      state.from(p * height));
      std::fill_n(state[(p * height) + (2 * size)], panel, Running().largest);
    }
    const Floats keys = worker.take(block, size);
    const Floats values = worker.take(block, size);
    const Floats scores{worker.take(block * panel).data(), panel};
    for (Count index = 0; index * block < all.size(); ++index) {
      const Range loaded = run_of(all, block, index);
      load_entries(attention.keys, loaded, keys);
      load_entries(attention.values, loaded, values);
      for (Count p = 0; p < panels; ++p) {
        const Range some = run_of(Range{0, rows}, panel, p);
        const Range seen{std::max(seen_by(some).first, loaded.first),
                         std::min(seen_by(some).end, loaded.end)};
        if (seen.size() <= 0) continue;
        const Floats own = state.from(p * height);
        const Count skipped = seen.first - loaded.first;
        loops.outer[Type::fp32](
            {.left = keys.from(skipped), .rows = seen.size(), .right = stored(own, size), .sums = scores});
        mask(some, seen, scores);
        loops.weigh_panel(scores.data, seen.size(), own[2 * size], own[(2 * size) + 1], own[size], size);
        loops.outer[Type::fp32]({.left = {values[skipped], 1},
                                 .left_step = values.pitch,
                                 .rows = size,
                                 .right = stored(scores, seen.size()),
                                 .sums = own.from(size),
                                 .adds = true});
      }
    }
    for (Count p = 0; p < panels; ++p) {
      const Range some = run_of(Range{0, rows}, panel, p);
      const Floats own = state.from(p * height);
      loops.transpose(own.from(size), size, some.size(), partial.sums.from(some.first));
      for (Count i = 0; i < some.size(); ++i)
        partial.running[some.first + i] = {own[2 * size][i], own[(2 * size) + 1][i]};
    }
  }

  void walk(Count split, Count splits, const Partial& partial) const {
    const Range all = seen_by(Range{0, rows});
    const Range own = run_of(all, ceil_div(all.size(), splits), split);
    std::uninitialized_fill_n(partial.running, rows, Running());
    rows <= most_decoding_rows ? decode(own, partial) : flash(own, partial);
  }

  /// Weighs each split by its largest score, as one more round of the online softmax.
  template <class PartialOf>
  void finish(Count splits, const PartialOf& partial_of) const {
    for (Count row = 0; row < rows; ++row) {
      Running whole = partial_of(0).running[row];
      const std::span sums = row_of(partial_of(0).sums, row, size);
      for (Count split = 1; split < splits; ++split) {
        const Running& part = partial_of(split).running[row];
        float weight = part.largest;
        const float earlier = whole.sum;
        const float rescale = loops.weigh_row({&weight, 1}, whole);
        whole.sum = (earlier * rescale) + (part.sum * weight);
        loops.scale(sums, rescale);
        loops.add(sums, partial_of(split).sums[row], weight);
      }
      loops.scale(sums, 1 / whole.sum);
      worker.store(sums, attention.result, row_in_operand(row), tile.head_of(row) * size);
    }
  }
};

}  // namespace

Schedule schedule_for(const Attention& attention, const Crew& crew) {
  const QueryTiling tiling{attention, 256};
  const bool is_decoding = tiling.tokens * tiling.heads <= most_decoding_rows;
  // Enough tasks to keep every thread busy, and none too short to be worth combining.
  constexpr Count least_keys = 512;
  const Count keys = most_visible(attention);
  const Count splits = std::min(ceil_div(2 * crew.size(), tiling.count()), ceil_div(keys, least_keys));
  return {.block = {tiling.tile_rows, is_decoding ? 256 : 96},
          .warp = {is_decoding ? 4 : crew.loops().panel, crew.loops().strip},
          .splits = crew.size() > 1 ? splits : 1};
}

void run(const Attention& attention, Crew& crew) {
  const Schedule schedule = schedule_of(attention, crew);
  const QueryTiling tiling{attention, schedule.block.rows};
  const Count splits = schedule.splits;
  const Count rows = tiling.tokens * tiling.heads;
  const Count size = head_size(attention);
  const Count floats = rows * (size + 2);
  const auto partial_at = [&](float* at) {
    return Partial{{at, size}, reinterpret_cast<Running*>(at + (rows * size))};
  };
  const auto walk_of = [&](Count index, Worker& worker) {
    return TileWalk{attention, worker, tiling.tile(index),
                    std::min(schedule.block.columns, attention.context)};
  };
  if (splits == 1) {
    crew.for_each(tiling.count(), [&](Count index, Worker& worker) {
      const Partial partial = partial_at(worker.take(floats).data());
      const TileWalk walk = walk_of(index, worker);
      walk.walk(0, 1, partial);
      walk.finish(1, [&](Count /*split*/) { return partial; });
    });
    return;
  }
  float* const partials = crew.shared(tiling.count() * splits * floats).data();
  crew.for_each(tiling.count() * splits, [&](Count task, Worker& worker) {
    walk_of(task / splits, worker).walk(task % splits, splits, partial_at(partials + (task * floats)));
  });
  crew.for_each(tiling.count(), [&](Count index, Worker& worker) {
    walk_of(index, worker).finish(splits, [&](Count split) {
      return partial_at(partials + (((index * splits) + split) * floats));
    });
  });
}

}  // namespace tierline::simd
