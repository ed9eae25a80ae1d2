// Reads and writes the signatures of ops.
#include "graph/signature.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "base/invalid_argument.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;

std::optional<DType> TypeNamed(std::string_view name) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                            DType::kBool, DType::kResource, DType::kVariant, DType::kUint64}) {
    if (ToString(dtype) == name) return dtype;
  }
  return std::nullopt;
}

class SignatureParser {
 public:
  explicit SignatureParser(std::string_view text) : rest_(text) {}

  OpDef Parse() {
    op_.is_stateful = Take("stateful ");
    op_.name = Word();
    op_.inputs = Args();
    Expect("->");
    op_.outputs = Args();
    for (bool more = Take("where "); more; more = Take(",")) Declare(Attr());
    if (!rest_.empty()) Fail("the end");
    for (ArgDef& arg : op_.inputs) Link(arg);
    for (ArgDef& arg : op_.outputs) Link(arg);
    return std::move(op_);
  }

 private:
  [[noreturn]] void Fail(std::string_view wanted) const {
    throw InvalidArgument("expected {} at '{}'", wanted, rest_);
  }

  void SkipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Fail(fmt::format("'{}'", token));
  }

  std::string TakeUntil(std::size_t length) {
    std::string text(rest_.substr(0, length));
    rest_.remove_prefix(text.size());
    return text;
  }

  std::string Word() {
    SkipSpace();
    std::string word = TakeUntil(
        rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"));
    if (word.empty()) Fail("a name");
    return word;
  }

  template <typename Number>
  Number ParseNumber() {
    SkipSpace();
    Number number = 0;
    const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (parsed.ec != std::errc()) Fail("a number");
    rest_.remove_prefix(parsed.ptr - rest_.data());
    return number;
  }

  // Reads items with commas between them, up to and including `closer`.
  template <typename ReadItem>
  void Items(std::string_view closer, const ReadItem& read) {
    for (bool first = true; !Take(closer); first = false) {
      if (!first) Expect(",");
      read();
    }
  }

  std::vector<ArgDef> Args() {
    std::vector<ArgDef> args;
    Expect("(");
    Items(")", [&] {
      ArgDef& arg = args.emplace_back();
      arg.sets_shapes = Take("const ");
      arg.name = Word();
      Expect(":");
      arg.is_ref = Take("ref ");
      arg.type_attr = Word();
      if (Take("*")) arg.number_attr = std::exchange(arg.type_attr, Word());
    });
    return args;
  }

  AttrValue Scalar(AttrKind kind) {
    switch (kind) {
      case AttrKind::kBool:
        if (Take("true")) return true;
        Expect("false");
        return false;
      case AttrKind::kInt:
        return ParseNumber<std::int64_t>();
      case AttrKind::kFloat:
        return ParseNumber<double>();
      case AttrKind::kString: {
        Expect("'");
        std::string text = TakeUntil(rest_.find('\''));
        Expect("'");
        return text;
      }
      case AttrKind::kType:
        if (const std::optional<DType> dtype = TypeNamed(Word())) return *dtype;
        Fail("an element type");
      case AttrKind::kShape: {
        if (Take("?")) return PartialShape{};
        Shape sizes;
        Expect("[");
        Items("]",
              [&] { sizes.push_back(Take("?") ? kUnknownSize : ParseNumber<std::int64_t>()); });
        return PartialShape{sizes};
      }
      default:
        Fail("no default");
    }
  }

  std::vector<AttrValue> Scalars(AttrKind kind, std::string_view closer) {
    std::vector<AttrValue> values;
    Items(closer, [&] { values.push_back(Scalar(kind)); });
    return values;
  }

  void ReadKind(AttrDef& attr) {
    if (Take("{")) {
      SkipSpace();
      attr.kind = rest_.starts_with('\'') ? AttrKind::kString : AttrKind::kType;
      attr.allowed = Scalars(attr.kind, "}");
      return;
    }
    if (Take("index")) {
      attr.kind = AttrKind::kType;
      attr.allowed = {DType::kInt32, DType::kInt64};
      return;
    }
    for (const AttrKind kind :
         {AttrKind::kBool, AttrKind::kInt, AttrKind::kFloat, AttrKind::kString, AttrKind::kType,
          AttrKind::kShape, AttrKind::kTensor, AttrKind::kFunction}) {
      attr.kind = kind;
      if (Take(ToString(kind))) return;
    }
    Fail("a kind of attribute");
  }

  AttrDef Attr() {
    AttrDef attr{.name = Word()};
    Expect(":");
    attr.is_list = Take("list(");
    ReadKind(attr);
    if (attr.is_list) Expect(")");
    if (Take(">=")) attr.minimum = ParseNumber<std::int64_t>();
    if (!Take("=")) return attr;
    if (attr.is_list) Expect("[");
    attr.default_value =
        attr.is_list ? AttrValue::List(Scalars(attr.kind, "]")) : Scalar(attr.kind);
    return attr;
  }

  void Declare(AttrDef attr) {
    if (std::ranges::count(op_.attrs, attr.name, &AttrDef::name) != 0) {
      throw InvalidArgument("'{}' is declared twice", attr.name);
    }
    op_.attrs.push_back(std::move(attr));
  }

  // The attribute that an argument names, which is declared if it has not been.
  const AttrDef& Implied(const std::string& name, AttrKind kind) {
    const auto found = std::ranges::find(op_.attrs, name, &AttrDef::name);
    if (found == op_.attrs.end()) {
      AttrDef& attr = op_.attrs.emplace_back(AttrDef{.name = name, .kind = kind});
      if (kind == AttrKind::kInt) attr.minimum = 1;
      return attr;
    }
    if (found->kind != kind) throw InvalidArgument("'{}' must be of kind {}", name, ToString(kind));
    return *found;
  }

  void Link(ArgDef& arg) {
    if (!arg.number_attr.empty()) Implied(arg.number_attr, AttrKind::kInt);
    arg.type = TypeNamed(arg.type_attr);
    if (arg.type) {
      arg.type_attr.clear();
    } else if (Implied(arg.type_attr, AttrKind::kType).is_list) {
      arg.type_list_attr = std::exchange(arg.type_attr, "");
    }
  }

  std::string_view rest_;
  OpDef op_;
};

std::string Spell(const ArgDef& arg) {
  return fmt::format("{}{}: {}{}{}", arg.sets_shapes ? "const " : "", arg.name,
                     arg.is_ref ? "ref " : "",
                     arg.number_attr.empty() ? "" : arg.number_attr + " * ",
                     arg.type ? ToString(*arg.type) : arg.type_attr + arg.type_list_attr);
}

std::string Spell(const AttrDef& attr) {
  std::string text = ToString(attr.kind);
  if (!attr.allowed.empty()) {
    text = ToString(AttrValue::List(attr.allowed));
    text.front() = '{';
    text.back() = '}';
  }
  text = attr.is_list ? fmt::format("{}: list({})", attr.name, text) : attr.name + ": " + text;
  if (attr.minimum) text += fmt::format(" >= {}", *attr.minimum);
  if (attr.default_value.kind() != AttrKind::kNone) text += " = " + ToString(attr.default_value);
  return text;
}

std::string SpellAll(const std::vector<ArgDef>& args) {
  std::string text;
  for (const ArgDef& arg : args) text += (text.empty() ? "" : ", ") + Spell(arg);
  return text;
}

}  // namespace

OpDef internal::graph::ParseOp(const OpSpec& spec) {
  OpDef op =
      internal::base::WithContext([&] { return fmt::format("signature '{}'", spec.signature); },
                                  [&] { return SignatureParser(spec.signature).Parse(); });
  op.summary = spec.summary;
  op.shapes = spec.shapes;
  op.flops = spec.flops;
  return op;
}

std::string internal::graph::SpellSignature(const OpDef& op, std::string_view gap) {
  std::string text = fmt::format("{}{}({}) -> ({})", op.is_stateful ? "stateful " : "", op.name,
                                 SpellAll(op.inputs), SpellAll(op.outputs));
  for (std::size_t i = 0; i < op.attrs.size(); ++i)
    text.append(i == 0 ? " where" : ",").append(gap).append(Spell(op.attrs[i]));
  return text;
}

std::string SignatureOf(const OpDef& op) { return internal::graph::SpellSignature(op, " "); }

}  // namespace stepscope
