// Conversions, copies and transposition.

template <Type Kind>
void widen_numbers(const std::byte* from, std::span<float> to, float scale) {
  for_each_vector(to.size(), [&](auto tag, std::size_t i) HWY_ATTR {
    auto numbers = load_as_floats<Kind>(tag, from, i);
    if constexpr (Kind == Type::int8) numbers = hn::Mul(numbers, hn::Set(tag, scale));
    hn::StoreU(numbers, tag, to.data() + i);
  });
}

using Ints = hn::RebindToSigned<Wide>;
constexpr Ints ints;

HWY_INLINE hn::Vec<Ints> bits_at(const std::uint8_t* bytes, int shift, int mask) {
  const auto whole = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<std::uint8_t, Wide>(), bytes));
  return hn::And(hn::ShiftRightSame(whole, shift), hn::Set(ints, mask));
}

template <class Block>
HWY_INLINE Vector numbers_at(const Block& block, int i, Vector scale) {
  return hn::Mul(scale,
                 load_as_floats<Type::int8>(wide, reinterpret_cast<const std::byte*>(block.steps.data()), i));
}

HWY_INLINE Vector numbers_at(const kernels::Q4Block& block, int i, Vector scale) {
  return hn::Mul(
      scale, hn::ConvertTo(wide, hn::Sub(bits_at(&block.nibbles[i % 16], i / 16 * 4, 15), hn::Set(ints, 8))));
}

HWY_INLINE Vector numbers_at(const kernels::Q6Block& block, int i, Vector scale) {
  const kernels::SixBits at(i);
  const auto bits = hn::Or(bits_at(&block.low[at.low], at.low_shift, 15),
                           hn::ShiftLeft<4>(bits_at(&block.high[at.high], at.high_shift, 3)));
  return hn::Mul(hn::Mul(scale, hn::Set(wide, block.scales[i / kernels::q6_group])),
                 hn::ConvertTo(wide, hn::Sub(bits, hn::Set(ints, 32))));
}

template <class Block, int Numbers = kernels::block_numbers>
void widen_blocks(const std::byte* from, std::span<float> to) {
  const auto* block = reinterpret_cast<const Block*>(from);
  for (float* at = to.data(); at != to.data() + to.size(); at += Numbers, ++block) {
    const Vector scale = hn::Set(wide, half_at(block->scale));
    for (int i = 0; i < Numbers; i += lanes) hn::StoreU(numbers_at(*block, i, scale), wide, at + i);
  }
}

void widen(Type type, const std::byte* from, std::span<float> to, float scale) {
  switch (type) {
    case Type::fp32: std::memcpy(to.data(), from, to.size_bytes()); break;
    case Type::bf16: widen_numbers<Type::bf16>(from, to, scale); break;
    case Type::fp16: widen_numbers<Type::fp16>(from, to, scale); break;
    case Type::int8: widen_numbers<Type::int8>(from, to, scale); break;
    case Type::q8_0: widen_blocks<kernels::Q8Block>(from, to); break;
    case Type::q4_0: widen_blocks<kernels::Q4Block>(from, to); break;
    case Type::q6_k: widen_blocks<kernels::Q6Block, kernels::super_block_numbers>(from, to); break;
    case Type::q8_1: widen_blocks<kernels::Q8SumBlock>(from, to); break;
  }
}

/// Highway's own conversion truncates.
void narrow_to_bf16(std::span<const float> from, std::uint16_t* to) {
  for_each_vector(from.size(), [&]<class Tag>(Tag tag, std::size_t i) HWY_ATTR {
    const hn::RebindToSigned<Tag> words;
    const hn::Rebind<std::int16_t, Tag> halves;
    const auto numbers = hn::LoadU(tag, from.data() + i);
    const auto bits =
        hn::BitCast(words, hn::IfThenElse(hn::IsNaN(numbers), hn::Set(tag, std::nanf("")), numbers));
    const auto to_even =
        hn::Add(hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)), hn::Set(words, 0x7FFF));
    hn::StoreU(hn::DemoteTo(halves, hn::ShiftRight<16>(hn::Add(bits, to_even))), halves,
               reinterpret_cast<std::int16_t*>(to) + i);
  });
}

/// Without the instruction, Highway's conversion to fp16 truncates too.
HWY_INLINE void narrow_to_fp16(std::span<const float> from, std::uint16_t* to) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  for_each_vector(from.size(), [&]<class Tag>(Tag tag, std::size_t i) HWY_ATTR {
    const hn::Rebind<hwy::float16_t, Tag> halves;
    hn::StoreU(hn::DemoteTo(halves, hn::LoadU(tag, from.data() + i)), halves,
               reinterpret_cast<hwy::float16_t*>(to) + i);
  });
#else
  kernels::encode(Type::fp16, from, to);
#endif
}

void narrow_to_q8_1(std::span<const float> from, kernels::Q8SumBlock* block) {
  const hn::Rebind<std::int8_t, Wide> bytes;
  for (const float* at = from.data(); at != from.data() + from.size();
       at += kernels::block_numbers, ++block) {
    Vector largest = hn::Zero(wide);
    for (Count i = 0; i < kernels::block_numbers; i += lanes)
      largest = hn::Max(largest, hn::Abs(hn::LoadU(wide, at + i)));
    const float step = hn::GetLane(hn::MaxOfLanes(wide, largest)) / 127;
    const Vector inverse = hn::Set(wide, step >= std::numeric_limits<float>::min() ? 1 / step : 0);
    Vector sum = hn::Zero(wide);
    for (Count i = 0; i < kernels::block_numbers; i += lanes) {
      const Vector steps = hn::Round(hn::Mul(hn::LoadU(wide, at + i), inverse));
      sum = hn::Add(sum, steps);
      const auto whole = hn::ConvertTo(ints, hn::IfThenZeroElse(hn::IsNaN(steps), steps));
      hn::StoreU(hn::DemoteTo(bytes, whole), bytes, &block->steps[i]);
    }
    // A NaN among the numbers spoils the scale, so that it is not lost.
    const float total = step * sum_of(sum);
    const std::array scale_and_sum{std::isnan(total) ? total : step, total};
    narrow_to_fp16(std::span(scale_and_sum).first(1), &block->scale);
    narrow_to_fp16(std::span(scale_and_sum).last(1), &block->sum);
  }
}

void narrow(Type type, std::span<const float> from, std::byte* to, float scale) {
  switch (type) {
    case Type::bf16: narrow_to_bf16(from, reinterpret_cast<std::uint16_t*>(to)); break;
    case Type::fp16: narrow_to_fp16(from, reinterpret_cast<std::uint16_t*>(to)); break;
    case Type::q8_1: narrow_to_q8_1(from, reinterpret_cast<kernels::Q8SumBlock*>(to)); break;
    default: kernels::encode(type, from, to, scale);
  }
}

/// Only whole lines bypass the caches, since a part of one would have to be merged in memory.
void stream(std::span<const std::byte> from, std::byte* to) {
  const hn::Repartition<std::uint32_t, Wide> words;
  const std::size_t size = from.size();
  std::size_t done = std::min<std::size_t>(size, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  if (done > 0) std::memcpy(to, from.data(), done);
  for (; lanes > 1 && done + cache_line <= size; done += cache_line) {
    for (std::size_t i = done; i < done + cache_line; i += sizeof(Vector)) {
      const hn::Repartition<std::conditional_t<lanes == 1, std::uint32_t, std::uint8_t>, Wide> bytes;
      const auto loaded = hn::LoadU(bytes, reinterpret_cast<const hn::TFromD<decltype(bytes)>*>(&from[i]));
      hn::Stream(hn::BitCast(words, loaded), words, reinterpret_cast<std::uint32_t*>(to + i));
    }
  }
  if (done < size) std::memcpy(to + done, &from[done], size - done);
}

void fence() { hwy::FlushStream(); }

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void transpose_four_columns(ConstFloats from, Floats to) {
  for (Count column = 0; column < 4; ++column) *to[column] = from.data[column];
}

#else

/// Four numbers from every fourth row. Joining them as they are loaded spares the shuffles across lanes.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, ConstFloats from) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return hn::LoadU(tag, from.data);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from.from(hn::MaxLanes(half))), load_quads(half, from));
  }
}

HWY_INLINE void transpose_four_columns(ConstFloats from, Floats to) {
  std::array<Vector, 4> rows;
  for (Count i = 0; i < 4; ++i) rows[i] = load_quads(wide, from.from(i));
  for (int round = 0; round < 2; ++round) {
    rows = {hn::InterleaveLower(wide, rows[0], rows[2]), hn::InterleaveUpper(wide, rows[0], rows[2]),
            hn::InterleaveLower(wide, rows[1], rows[3]), hn::InterleaveUpper(wide, rows[1], rows[3])};
  }
  for (Count i = 0; i < 4; ++i) hn::StoreU(rows[i], wide, to[i]);
}

#endif

void transpose(ConstFloats from, Count rows, Count columns, Floats to) {
  constexpr Count floats_fetched_ahead = 64;
  const Count whole_rows = rows / lanes * lanes;
  const Count whole_columns = columns / 4 * 4;
  for (Count row = 0; row < whole_rows; row += lanes) {
    for (Count column = 0; column < whole_columns; column += 4) {
      // So many rows at once are more streams than a processor follows. Each step fetches for a quarter of
      // them.
      const ConstFloats quarter = from.from(row + (column / 4 % 4 * lanes / 4), column);
      for (Count i = 0; i < lanes / 4; ++i) __builtin_prefetch(quarter[i] + floats_fetched_ahead, 0, 2);
      transpose_four_columns(from.from(row, column), {to[column] + row, to.pitch});
    }
  }
  for (Count row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (Count column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      std::memcpy(to[column] + row, from[row] + column, sizeof(float));
  }
}
