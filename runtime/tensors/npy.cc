// NumPy's .npy format: a magic string, a version, a header that is a Python dict, and the elements.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "base/file.h"
#include "base/invalid_argument.h"
#include "runtime/tensors/allocator.h"
#include "stepscope/tensor.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLengthOffset = kMagic.size() + 2;
constexpr std::size_t kMaxRank = 64;  // NumPy's own limit

struct TypeCode {
  DType dtype;
  std::string_view code;
};
constexpr std::array<TypeCode, 5> kTypeCodes = {{{DType::kFloat32, "f4"},
                                                 {DType::kFloat64, "f8"},
                                                 {DType::kInt32, "i4"},
                                                 {DType::kInt64, "i8"},
                                                 {DType::kBool, "b1"}}};

// Removes the header from the front of `file`, and returns its dict.
std::string_view TakeHeader(std::string_view& file) {
  if (file.starts_with("PK")) {
    throw InvalidArgument("this is an .npz archive; save the one array with numpy.save");
  }
  if (!file.starts_with(kMagic) || file.size() < kLengthOffset + 4) {
    throw InvalidArgument("this is not an .npy file; write one with numpy.save");
  }
  const int version = static_cast<unsigned char>(file[kMagic.size()]);
  if (version < 1 || version > 3) throw InvalidArgument(".npy version {} is not known", version);
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::size_t length = 0;
  file.copy(reinterpret_cast<char*>(&length), length_bytes, kLengthOffset);
  file.remove_prefix(kLengthOffset + length_bytes);
  if (length > file.size()) throw InvalidArgument("its header is cut short");
  const std::string_view header = file.substr(0, length);
  file.remove_prefix(length);
  return header;
}

// The header from the start of the value for `key`.
std::string_view ValueFor(std::string_view header, std::string_view key) {
  std::size_t at = header.find(key);
  if (at != std::string_view::npos) at = header.find_first_not_of("'\": ", at + key.size());
  if (at == std::string_view::npos) throw InvalidArgument("its header has no '{}'", key);
  return header.substr(at);
}

DType ParseType(std::string_view descr) {
  if (descr.starts_with('[')) throw InvalidArgument("it holds records, not plain numbers");
  for (const TypeCode& type : kTypeCodes) {
    if (descr.size() == 3 && descr.ends_with(type.code)) return type.dtype;
  }
  throw Error(ErrorCode::kUnimplemented,
              fmt::format("its element type '{}' is not float32, float64, int32, int64 or bool; "
                          "convert the array with astype",
                          descr));
}

Shape ParseShape(std::string_view text) {
  if (!text.starts_with('(')) throw InvalidArgument("its shape is not a tuple");
  Shape shape;
  for (std::size_t at = 1;;) {
    at = std::min(text.find_first_not_of(", L", at), text.size());  // Python 2 wrote 3L
    if (text.substr(at).starts_with(')')) return shape;
    std::int64_t size = 0;
    const auto parsed = std::from_chars(text.data() + at, text.data() + text.size(), size);
    shape.push_back(size);
    if (parsed.ec != std::errc() || shape.size() > kMaxRank) {
      throw InvalidArgument("its shape is not a tuple of at most {} sizes", kMaxRank);
    }
    at = static_cast<std::size_t>(parsed.ptr - text.data());
  }
}

std::string ToRowMajor(std::string_view column_major, const Shape& shape, std::size_t width) {
  std::string row_major;
  row_major.reserve(column_major.size());
  const auto count = static_cast<std::int64_t>(column_major.size() / width);
  for (std::int64_t element = 0; element < count; ++element) {
    std::int64_t rest = element;
    std::int64_t source = 0;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      source = (source * shape[axis]) + (rest % shape[axis]);
      rest /= shape[axis];
    }
    row_major += column_major.substr(static_cast<std::size_t>(source) * width, width);
  }
  return row_major;
}

Tensor ParseNpy(std::string_view file) {
  const std::string_view header = TakeHeader(file);
  std::string_view descr = ValueFor(header, "descr");
  descr = descr.substr(0, descr.find_first_of("'\""));
  TensorLiteral literal{
      .dtype = ParseType(descr), .shape = ParseShape(ValueFor(header, "shape")), .bytes = {}};

  const std::size_t width = ElementBytes(literal.dtype);
  const std::size_t expected = static_cast<std::size_t>(ElementCount(literal.shape)) * width;
  if (file.size() != expected) {
    throw InvalidArgument("it has {} bytes of elements, and its shape {} calls for {}", file.size(),
                          ToString(literal.shape), expected);
  }
  literal.bytes = ValueFor(header, "fortran_order").starts_with("True")
                      ? ToRowMajor(file, literal.shape, width)
                      : std::string(file);
  if (descr.starts_with('>')) {
    for (std::size_t at = 0; at < expected; at += width) {
      std::reverse(&literal.bytes[at], &literal.bytes[at] + width);
    }
  }
  return Tensor(literal);
}

}  // namespace

Tensor LoadNpy(const std::string& path) {
  const auto memory = static_cast<std::size_t>(internal::runtime::MachineMemoryBytes());
  const std::string file = internal::base::ReadFile(path, memory / 3);  // it is copied twice
  return internal::base::WithContext([&] { return "cannot load '" + path + "'"; },
                                     [&] { return ParseNpy(file); });
}

void SaveNpy(const Tensor& tensor, const std::string& path) {
  if (tensor.shape().size() > kMaxRank) {
    throw InvalidArgument("cannot write '{}': an .npy file holds at most {} axes", path, kMaxRank);
  }
  if (tensor.dtype() == DType::kResource) {
    throw InvalidArgument("cannot write '{}': this is a variable's handle, not its value", path);
  }
  if (std::ranges::count(kTypeCodes, tensor.dtype(), &TypeCode::dtype) == 0)
    throw InvalidArgument("cannot write '{}': the tensor is of type {}", path,
                          ToString(tensor.dtype()));
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}",
                  tensor.dtype() == DType::kBool ? '|' : '<',
                  std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype)->code, sizes);
  constexpr std::size_t kAlignment = 64;
  header.append(kAlignment - 1 - ((kLengthOffset + 2 + header.size()) % kAlignment), ' ') += '\n';

  const std::array<char, 4> version_and_length = {1, 0, static_cast<char>(header.size()),
                                                  static_cast<char>(header.size() >> 8U)};
  internal::base::AtomicFile file(path);
  file.Write(kMagic);
  file.Write({version_and_length.data(), version_and_length.size()});
  file.Write(header);
  file.Write(tensor.bytes());
  file.Commit();
}

}  // namespace stepscope
