#include "tierline/io/pickle.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"

namespace tierline {
namespace {

using PickleType = PickleValue::Type;

/// As Python's pickletools names them.
enum class Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  none = 'N',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  binfloat = 'G',
  binunicode = 'X',
  binbytes = 'B',
  short_binbytes = 'C',
  empty_list = ']',
  empty_tuple = ')',
  empty_dict = '}',
  append = 'a',
  appends = 'e',
  setitem = 's',
  setitems = 'u',
  tuple = 't',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes8 = 0x8E,
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  memoize = 0x94,
  frame = 0x95,
};

void require_sound(bool is_sound) {
  if (!is_sound) throw InputError("the pickle is damaged", "save or download it again");
}

class Unpickler {
 public:
  explicit Unpickler(ByteStream& bytes) : m_bytes(bytes) {}

  Pickle run() && {
    for (auto opcode = static_cast<Opcode>(number(1)); opcode != Opcode::stop;
         opcode = static_cast<Opcode>(number(1))) {
      if (!make_plain(opcode)) arrange(opcode);
    }
    require_sound(m_stack.size() == 1 && m_marks.empty());
    m_pickle.root = m_stack.back();
    return std::move(m_pickle);
  }

 private:
  /// As many as the piece in hand has, and at least one.
  std::string_view take(std::size_t most) {
    if (m_next == m_piece.size()) {
      m_piece = m_bytes.next();
      m_next = 0;
      m_pickle.bytes += std::ssize(m_piece);
      refuse_if(m_piece.empty(), "the pickle is cut off", "save or download it again");
      refuse_if(m_pickle.bytes > limits::snapshot_bytes,
                fmt::format("the pickle is over the limit of {} GiB", limits::snapshot_bytes >> 30U),
                "record fewer events, with max_entries");
    }
    const std::string_view part = std::string_view(m_piece).substr(m_next, most);
    m_next += part.size();
    return part;
  }

  /// With the lowest byte first.
  std::uint64_t number(std::size_t bytes) {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes; ++i)
      value |= std::uint64_t{static_cast<unsigned char>(take(1)[0])} << (8 * i);
    return value;
  }

  /// A wider one is no size and no address, and becomes none.
  void push_signed(std::size_t bytes) {
    const std::size_t kept = std::min<std::size_t>(bytes, 8);
    const std::size_t unused = 64 - (8 * std::max<std::size_t>(kept, 1));
    const Count value = static_cast<Count>(number(kept) << unused) >> unused;
    for (std::size_t i = kept; i < bytes; ++i) take(1);
    if (bytes > kept) m_stack.emplace_back();
    if (bytes == kept) push_integer(value);
  }

  template <class Values, class Value>
  void push(PickleType type, Values& values, Value value) {
    m_stack.push_back({type, static_cast<std::uint32_t>(values.size())});
    values.push_back(std::move(value));
  }
  void push_integer(Count value) { push(PickleType::integer, m_pickle.integers, value); }

  void push_text(std::uint64_t size) {
    refuse_if(size > limits::line_bytes,
              fmt::format("a string is over the limit of {} MiB", limits::line_bytes >> 20U),
              "check that it is the right file");
    std::string text;
    while (text.size() < size) text += take(size - text.size());
    push(PickleType::text, m_pickle.texts, std::move(text));
  }

  void push_container(PickleType type) {
    push(type, m_pickle.containers, std::vector<PickleValue>{});
    m_depths.push_back(1);
  }

  std::size_t since_mark() {
    require_sound(!m_marks.empty() && m_marks.back() <= m_stack.size());
    const std::size_t count = m_stack.size() - m_marks.back();
    m_marks.pop_back();
    return count;
  }

  /// Moves the top of the stack into the container under it.
  void fill(PickleType type, std::size_t count) {
    require_sound(count < m_stack.size() && (type == PickleType::list || count % 2 == 0));
    const auto items = std::span(m_stack).last(count);
    const PickleValue container = m_stack[m_stack.size() - count - 1];
    require_sound(container.type == type);
    int& depth = m_depths[container.index];
    for (const PickleValue item : items) {
      if (item.type >= PickleType::list) depth = std::max(depth, m_depths[item.index] + 1);
    }
    if (depth > limits::nesting) {
      throw InputError(fmt::format("nesting is over the limit of {} levels", limits::nesting),
                       "check that it is the right file");
    }
    std::vector<PickleValue>& values = m_pickle.containers[container.index];
    values.insert(values.end(), items.begin(), items.end());
    m_stack.resize(m_stack.size() - count);
  }

  void push_tuple(std::size_t count) {
    require_sound(count <= m_stack.size());
    push_container(PickleType::list);
    std::rotate(m_stack.end() - static_cast<std::ptrdiff_t>(count) - 1, m_stack.end() - 1, m_stack.end());
    fill(PickleType::list, count);
  }

  /// Python numbers what it remembers in order.
  void remember(std::uint64_t place) {
    require_sound(!m_stack.empty() && place <= m_memo.size() + 1);
    m_memo.resize(std::max<std::size_t>(m_memo.size(), place + 1));
    m_memo[place] = m_stack.back();
  }

  void recall(std::uint64_t place) {
    require_sound(place < m_memo.size());
    m_stack.push_back(m_memo[place]);
  }

  bool make_plain(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case none: m_stack.emplace_back(); break;
      case newtrue:
      case newfalse: push_integer(opcode == newtrue ? 1 : 0); break;
      case binint1: push_integer(static_cast<Count>(number(1))); break;
      case binint2: push_integer(static_cast<Count>(number(2))); break;
      case binint: push_signed(4); break;
      case long1: push_signed(number(1)); break;
      case binfloat:
        push(PickleType::real, m_pickle.reals, std::bit_cast<double>(__builtin_bswap64(number(8))));
        break;
      case short_binunicode:
      case short_binbytes: push_text(number(1)); break;
      case binunicode:
      case binbytes: push_text(number(4)); break;
      case binunicode8:
      case binbytes8: push_text(number(8)); break;
      default: return false;
    }
    return true;
  }

  void arrange(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto: number(1); break;
      case frame: number(8); break;
      case mark: m_marks.push_back(m_stack.size()); break;
      case empty_list:
      case empty_tuple:
      case empty_set: push_container(PickleType::list); break;
      case empty_dict: push_container(PickleType::dictionary); break;
      case append: fill(PickleType::list, 1); break;
      case appends:
      case additems: fill(PickleType::list, since_mark()); break;
      case setitem: fill(PickleType::dictionary, 2); break;
      case setitems: fill(PickleType::dictionary, since_mark()); break;
      case tuple:
      case frozenset: push_tuple(since_mark()); break;
      case tuple1: push_tuple(1); break;
      case tuple2: push_tuple(2); break;
      case tuple3: push_tuple(3); break;
      case memoize: remember(m_memo.size()); break;
      case binput: remember(number(1)); break;
      case long_binput: remember(number(4)); break;
      case binget: recall(number(1)); break;
      case long_binget: recall(number(4)); break;
      default:
        throw InputError(
            fmt::format("the pickle holds more than plain data (opcode 0x{:02x}), and tierline runs nothing",
                        static_cast<unsigned>(opcode)),
            "give it what torch.cuda.memory._dump_snapshot() writes");
    }
  }

  ByteStream& m_bytes;
  std::string m_piece;
  std::size_t m_next = 0;
  Pickle m_pickle;
  std::vector<PickleValue> m_stack;
  std::vector<std::size_t> m_marks;
  std::deque<PickleValue> m_memo;
  std::deque<int> m_depths;  ///< of each container
};

std::span<const PickleValue> contents_of(const Pickle& pickle, PickleValue value, PickleType type) {
  return value.type == type ? std::span(pickle.containers[value.index]) : std::span<const PickleValue>{};
}

}  // namespace

std::span<const PickleValue> elements_of(const Pickle& pickle, PickleValue list) {
  return contents_of(pickle, list, PickleType::list);
}

// A record has a few dozen keys. Looking no further keeps a huge one that many values share from taking long.
PickleValue entry_of(const Pickle& pickle, PickleValue dictionary, std::string_view key) {
  constexpr std::size_t most_keys = 128;
  const auto contents = contents_of(pickle, dictionary, PickleType::dictionary);
  for (std::size_t i = 0; i < std::min(contents.size(), 2 * most_keys); i += 2) {
    if (text_in(pickle, contents[i]) == key) return contents[i + 1];
  }
  return {};
}

std::vector<PickleValue> entries_of(const Pickle& pickle, PickleValue dictionary) {
  const auto contents = contents_of(pickle, dictionary, PickleType::dictionary);
  std::vector<PickleValue> values;
  for (std::size_t i = 1; i < contents.size(); i += 2) values.push_back(contents[i]);
  return values;
}

std::string_view text_in(const Pickle& pickle, PickleValue value) {
  return value.type == PickleType::text ? std::string_view(pickle.texts[value.index]) : "";
}

std::optional<Count> count_in(const Pickle& pickle, PickleValue value) {
  return value.type == PickleType::integer ? std::optional(pickle.integers[value.index]) : std::nullopt;
}

std::optional<double> number_in(const Pickle& pickle, PickleValue value) {
  if (value.type == PickleType::real) return pickle.reals[value.index];
  return count_in(pickle, value);
}

bool starts_like_pickle(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

Pickle read_pickle(ByteStream& bytes) {
  return within(bytes.name(), [&] { return Unpickler(bytes).run(); });
}

}  // namespace tierline
