#include "detection/io/pickle.h"

#include <cstring>
#include <map>

#include "common/error.h"

namespace frcnn {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t kMaxValues = 1'000'000;

// Opcodes are named in the comments as Python's pickletools names them.
class Parser {
 public:
  Parser(std::string_view& bytes, const std::string& origin) : bytes_(bytes), origin_(origin) {}

  Pickle parse() {
    for (char opcode = take(1).front(); opcode != '.'; opcode = take(1).front()) {
      if (!read_scalar(opcode) && !read_container(opcode) && !read_call(opcode) &&
          !read_bookkeeping(opcode)) {
        fail(fmt::format("the opcode {:#04x}", static_cast<unsigned char>(opcode)));
      }
      if (pickle_.values.size() + marks_.size() > kMaxValues) fail("more than a million values");
    }
    pickle_.root = pop();
    return std::move(pickle_);
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    throw InputError("{}: is damaged, or not from torch.save: its pickle has {}", origin_, what);
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size()) fail("been truncated");
    const std::string_view front = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return front;
  }

  uint64_t take_number(size_t width) {
    uint64_t number = 0;
    std::memcpy(&number, take(width).data(), width);
    return number;
  }

  std::string take_line() {
    std::string line(take(bytes_.find('\n')));
    take(1);
    return line;
  }

  void push(PickleValue value) {
    stack_.push_back(static_cast<int>(pickle_.values.size()));
    pickle_.values.push_back(std::move(value));
  }

  void push_integer(int64_t number) { push({.kind = Kind::kInteger, .number = number}); }
  void push_text(size_t length_width) {
    push({.kind = Kind::kText, .text = std::string(take(take_number(length_width)))});
  }

  void push_long(uint64_t width) {
    if (width <= 8) {
      const size_t unused = width == 0 ? 0 : 64 - 8 * width;
      push_integer(static_cast<int64_t>(take_number(width) << unused) >> unused);
    } else {
      take(width);
      push({});
    }
  }

  int top() const {
    if (stack_.empty()) fail("too few operands");
    return stack_.back();
  }

  std::vector<int> pop(size_t count) {
    if (count > stack_.size()) fail("too few operands");
    std::vector<int> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  int pop() { return pop(1).front(); }

  std::vector<int> pop_to_mark() {
    if (marks_.empty()) fail("an unopened container");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void append(const std::vector<int>& items) {
    std::vector<int>& all = pickle_.values[top()].items;
    all.insert(all.end(), items.begin(), items.end());
  }

  void set_state(int state) { pickle_.values[top()].state = state; }

  void remember(uint64_t key) {
    if (memo_.size() > kMaxValues) fail("more than a million values");
    memo_[key] = top();
  }

  void recall(uint64_t key) {
    if (!memo_.contains(key)) fail("a reference to nothing");
    stack_.push_back(memo_[key]);
  }

  // clang-format off
  bool read_scalar(char opcode) {
    switch (opcode) {
      case 'N': push({}); break;                                            // NONE
      case 'G': take(8); push({}); break;                                   // BINFLOAT
      case '\x88': push_integer(1); break;                                  // NEWTRUE
      case '\x89': push_integer(0); break;                                  // NEWFALSE
      case 'K': push_integer(static_cast<uint8_t>(take_number(1))); break;  // BININT1
      case 'M': push_integer(static_cast<uint16_t>(take_number(2))); break; // BININT2
      case 'J': push_long(4); break;                                        // BININT
      case '\x8a': push_long(take_number(1)); break;                        // LONG1
      case '\x8b': push_long(take_number(4)); break;                        // LONG4
      case 'U': case 'C': case '\x8c': push_text(1); break;                 // SHORT_BIN{STRING,BYTES,UNICODE}
      case 'T': case 'B': case 'X': push_text(4); break;                    // BIN{STRING,BYTES,UNICODE}
      case '\x8d': case '\x8e': case '\x96': push_text(8); break;           // BIN{UNICODE,BYTES}8, BYTEARRAY8
      default: return false;
    }
    return true;
  }

  bool read_container(char opcode) {
    const auto push_sequence = [&](std::vector<int> items) { push({.kind = Kind::kSequence, .items = std::move(items)}); };
    switch (opcode) {
      case '(': marks_.push_back(stack_.size()); break;              // MARK
      case '}': push({.kind = Kind::kDict}); break;                  // EMPTY_DICT
      case ')': case ']': case '\x8f': push_sequence({}); break;     // EMPTY_{TUPLE,LIST,SET}
      case '\x85': push_sequence(pop(1)); break;                     // TUPLE1
      case '\x86': push_sequence(pop(2)); break;                     // TUPLE2
      case '\x87': push_sequence(pop(3)); break;                     // TUPLE3
      case 't': case '\x91': push_sequence(pop_to_mark()); break;    // TUPLE, FROZENSET
      case 'a': append(pop(1)); break;                               // APPEND
      case 's': append(pop(2)); break;                               // SETITEM
      case 'e': case 'u': case '\x90': append(pop_to_mark()); break; // APPENDS, SETITEMS, ADDITEMS
      default: return false;
    }
    return true;
  }

  bool read_bookkeeping(char opcode) {
    switch (opcode) {
      case '\x80': take(1); break;                // PROTO
      case '\x95': take(8); break;                // FRAME
      case 'q': remember(take_number(1)); break;  // BINPUT
      case 'r': remember(take_number(4)); break;  // LONG_BINPUT
      case '\x94': remember(memo_.size()); break; // MEMOIZE
      case 'h': recall(take_number(1)); break;    // BINGET
      case 'j': recall(take_number(4)); break;    // LONG_BINGET
      case '0': pop(); break;                     // POP
      case 'b': set_state(pop()); break;          // BUILD
      case '1': pop_to_mark(); break;             // POP_MARK
      default: return false;
    }
    return true;
  }
  // clang-format on

  bool read_call(char opcode) {
    if (opcode == 'c') {  // GLOBAL
      const std::string module = take_line();
      push({.kind = Kind::kGlobal, .text = module + "." + take_line()});
    } else if (opcode == '\x93') {  // STACK_GLOBAL
      const std::vector<int> parts = pop(2);
      // Cut short, since a few bytes can recall one long text again and again.
      push({.kind = Kind::kGlobal,
            .text = pickle_[parts[0]].text.substr(0, 64) + "." + pickle_[parts[1]].text.substr(0, 64)});
    } else if (opcode == 'R' || opcode == '\x81' || opcode == '\x92') {  // REDUCE, NEWOBJ, NEWOBJ_EX
      const std::vector<int> parts = pop(opcode == '\x92' ? 3 : 2);
      push({.kind = Kind::kCall, .callee = parts[0], .arguments = parts[1]});
    } else if (opcode == 'Q') {  // BINPERSID
      push({.kind = Kind::kStorage, .arguments = pop()});
    } else {
      return false;
    }
    return true;
  }

  std::string_view& bytes_;
  const std::string& origin_;
  Pickle pickle_;
  std::vector<int> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, int> memo_;
};

}  // namespace

Pickle parse_pickle(std::string_view& bytes, const std::string& origin) {
  return Parser(bytes, origin).parse();
}

}  // namespace frcnn
