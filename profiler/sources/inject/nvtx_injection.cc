// Turns NVTX's pushed ranges into spans, its started ranges into async spans, and its marks into
// instants. It needs neither a GPU nor CUPTI.
#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <string_view>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "profiler/sources/inject/nvtx_state.h"
#include "profiler/sources/nvtx_source.h"
#include "stepscope/events.h"

namespace stepscope::internal::profiler::nvtx {
namespace {

using Attributes = nvtxEventAttributes_t;

Domain DomainOf(nvtxDomainHandle_t handle) { return reinterpret_cast<Domain>(handle); }

std::string_view TextOf(const char* text) { return text == nullptr ? "" : text; }
std::string TextOf(const wchar_t* text) { return ToUtf8(text); }

// The name and arguments of a range or mark, which borrow from the caller's.
class Event {
 public:
  Event(Domain /*domain*/, const char* message) : name_(TextOf(message)) {}
  Event(Domain /*domain*/, const wchar_t* message)
      : converted_(ToUtf8(message)), name_(converted_) {}

  Event(Domain domain, const Attributes* attributes) {
    if (domain != nullptr) Add("domain", *domain);
    if (attributes == nullptr || attributes->size < sizeof(Attributes)) return;
    ReadMessage(*attributes);
    if (attributes->category != 0) {
      const std::string* const name = CategoryName(domain, attributes->category);
      Add("category", name != nullptr ? ArgValue(*name) : ArgValue(attributes->category));
    }
    ReadPayload(*attributes);
  }

  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  [[nodiscard]] std::string_view name() const { return name_.empty() ? "(unnamed range)" : name_; }
  [[nodiscard]] const NamedArg* begin() const { return args_.data(); }
  [[nodiscard]] const NamedArg* end() const { return args_.data() + count_; }

 private:
  void Add(std::string_view key, const ArgValue& value) {
    args_[count_++] = {.key = key, .value = value};
  }

  void ReadMessage(const Attributes& attributes) {
    const nvtxMessageValue_t& message = attributes.message;
    if (attributes.messageType == NVTX_MESSAGE_TYPE_ASCII) name_ = TextOf(message.ascii);
    if (attributes.messageType == NVTX_MESSAGE_TYPE_UNICODE)
      name_ = converted_ = ToUtf8(message.unicode);
    if (attributes.messageType == NVTX_MESSAGE_TYPE_REGISTERED && message.registered != nullptr) {
      name_ = *reinterpret_cast<const std::string*>(message.registered);
    }
  }

  void ReadPayload(const Attributes& attributes) {
    const auto& payload = attributes.payload;
    switch (attributes.payloadType) {
      case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
        return Add("payload", payload.ullValue);
      case NVTX_PAYLOAD_TYPE_INT64:
        return Add("payload", payload.llValue);
      case NVTX_PAYLOAD_TYPE_DOUBLE:
        return Add("payload", payload.dValue);
      case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
        return Add("payload", payload.uiValue);
      case NVTX_PAYLOAD_TYPE_INT32:
        return Add("payload", payload.iValue);
      case NVTX_PAYLOAD_TYPE_FLOAT:
        return Add("payload", payload.fValue);
      default:
        return;
    }
  }

  std::string converted_;
  std::string_view name_;
  std::array<NamedArg, 3> args_{{{"", 0}, {"", 0}, {"", 0}}};
  std::size_t count_ = 0;
};

template <typename Message>
void Mark(nvtxDomainHandle_t domain, const Message* message) {
  if (!IsRecordingNvtx()) return;
  const Event event(DomainOf(domain), message);
  WriteInstant(event.name(), event.begin(), event.end());
}

template <typename Message>
nvtxRangeId_t Start(nvtxDomainHandle_t domain, const Message* message) {
  if (!IsRecordingNvtx()) return 0;
  const Event event(DomainOf(domain), message);
  const std::uint64_t id = WriteAsyncBegin(event.name());
  for (const NamedArg& arg : event) {
    if (id != 0) WriteAsyncArg(id, arg.key, arg.value);
  }
  return id;
}

void End(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) {
  if (id != 0) WriteAsyncEnd(id);
}

// Both return the range's depth, from 0.
template <typename Message>
int Push(nvtxDomainHandle_t domain, const Message* message) {
  std::vector<Span>& ranges = RangesOf(DomainOf(domain));
  Span& span = ranges.emplace_back();
  if (IsRecordingNvtx()) {
    const Event event(DomainOf(domain), message);
    span = Span(event.name());
    for (const NamedArg& arg : event) span.Arg(arg.key, arg.value);
  }
  return static_cast<int>(ranges.size() - 1);
}

int Pop(nvtxDomainHandle_t domain) {
  std::vector<Span>& ranges = RangesOf(DomainOf(domain));
  if (ranges.empty()) return -1;
  ranges.pop_back();
  return static_cast<int>(ranges.size());
}

template <typename Char>
void NameCategoryIn(nvtxDomainHandle_t domain, std::uint32_t category, const Char* name) {
  NameCategory(DomainOf(domain), category, TextOf(name));
}

template <typename Char>
void NameOsThread(std::uint32_t tid, const Char* name) {
  NameThread(tid, TextOf(name));
}

template <typename Char>
const void* CreateDomain(const Char* name) {
  return Keep(TextOf(name));
}

template <typename Char>
const void* RegisterString(nvtxDomainHandle_t /*domain*/, const Char* text) {
  return Keep(TextOf(text));
}

// The forms in which NVTX calls a function. The caller may be C, so nothing is thrown at it.
template <auto kFunction>
struct Entry;

template <typename Result, typename First, typename... Rest, Result (*kFunction)(First, Rest...)>
struct Entry<kFunction> {
  static Result Plain(First first, Rest... rest) noexcept {
    try {
      return kFunction(first, rest...);
    } catch (const std::exception&) {
      return Result();
    }
  }
  static Result InDefaultDomain(Rest... rest) noexcept { return Plain(nullptr, rest...); }
};

class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &entries_, &size_) == 0) entries_ = nullptr;
  }

  template <typename Function>
  void Set(unsigned id, Function* function) const {
    if (entries_ != nullptr && id < size_ && entries_[id] != nullptr)
      *entries_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable entries_ = nullptr;
  unsigned size_ = 0;
};

void FillDefaultDomain(const Table& table) {
  table.Set(NVTX_CBID_CORE_MarkEx, Entry<Mark<Attributes>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_MarkA, Entry<Mark<char>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_MarkW, Entry<Mark<wchar_t>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangeStartEx, Entry<Start<Attributes>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangeStartA, Entry<Start<char>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangeStartW, Entry<Start<wchar_t>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangeEnd, Entry<End>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangePushEx, Entry<Push<Attributes>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangePushA, Entry<Push<char>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangePushW, Entry<Push<wchar_t>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_RangePop, Entry<Pop>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_NameCategoryA, Entry<NameCategoryIn<char>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_NameCategoryW, Entry<NameCategoryIn<wchar_t>>::InDefaultDomain);
  table.Set(NVTX_CBID_CORE_NameOsThreadA, Entry<NameOsThread<char>>::Plain);
  table.Set(NVTX_CBID_CORE_NameOsThreadW, Entry<NameOsThread<wchar_t>>::Plain);
}

// NVTX's C++ wrappers come here even for the default domain.
void FillDomains(const Table& table) {
  table.Set(NVTX_CBID_CORE2_DomainMarkEx, Entry<Mark<Attributes>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainRangeStartEx, Entry<Start<Attributes>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainRangeEnd, Entry<End>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainRangePushEx, Entry<Push<Attributes>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainRangePop, Entry<Pop>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainNameCategoryA, Entry<NameCategoryIn<char>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainNameCategoryW, Entry<NameCategoryIn<wchar_t>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainRegisterStringA, Entry<RegisterString<char>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainRegisterStringW, Entry<RegisterString<wchar_t>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainCreateA, Entry<CreateDomain<char>>::Plain);
  table.Set(NVTX_CBID_CORE2_DomainCreateW, Entry<CreateDomain<wchar_t>>::Plain);
}

}  // namespace
}  // namespace stepscope::internal::profiler::nvtx

/// Each module that uses NVTX calls this at its first use, with tables of its own.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  using stepscope::internal::profiler::nvtx::Table;
  const auto* const callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  FillDefaultDomain(Table(*callbacks, NVTX_CB_MODULE_CORE));
  FillDomains(Table(*callbacks, NVTX_CB_MODULE_CORE2));
  return 1;
}
