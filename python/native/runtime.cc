// stepscope._runtime: sessions of the execution runtime. Arrays come and go as a type's name, a
// shape and bytes.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <tuple>

#include "python/native/support.h"
#include "stepscope/session.h"

namespace stepscope::internal::python {
namespace {

using Names = std::vector<std::string>;

// A forked child has none of a session's threads, so it can neither run it nor wait for them to
// end.
class OwnedSession {
 public:
  explicit OwnedSession(Session session)
      : session_(std::make_unique<Session>(std::move(session))) {}
  OwnedSession(OwnedSession&&) noexcept = default;
  OwnedSession& operator=(OwnedSession&&) = delete;
  ~OwnedSession() {
    if (getpid() != pid_) std::ignore = session_.release();
  }

  [[nodiscard]] Session& Get() const {
    if (getpid() == pid_) return *session_;
    throw Error(ErrorCode::kFailedPrecondition, "a forked child must make a session of its own");
  }

 private:
  std::unique_ptr<Session> session_;
  pid_t pid_ = getpid();
};

DType TypeCalled(const std::string& name) {
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64, DType::kBool}) {
    if (ToString(dtype) == name) return dtype;
  }
  throw Error(ErrorCode::kInvalidArgument, "the runtime has no tensors of " + name +
                                               ", only of float32, float64, int32, int64 and bool");
}

Tensor TensorFrom(const std::string& dtype, const std::vector<std::int64_t>& shape,
                  const nb::bytes& bytes) {
  Tensor tensor(TypeCalled(dtype), Shape(shape));
  if (bytes.size() != tensor.bytes().size())
    throw nb::value_error("the bytes do not fit the shape");
  if (bytes.size() != 0) std::memcpy(tensor.mutable_data(), bytes.c_str(), bytes.size());
  return tensor;
}

nb::tuple ToPython(const Tensor& tensor) {
  const std::string dtype = ToString(tensor.dtype());
  TypeCalled(dtype);  // a handle or a list has no array
  return nb::make_tuple(dtype, std::vector(tensor.shape().begin(), tensor.shape().end()),
                        nb::bytearray(tensor.bytes().data(), tensor.bytes().size()));
}

nb::tuple Run(const OwnedSession& owned, const nb::dict& feeds, const Names& fetches,
              const Names& targets, bool with_metadata) {
  Session& session = owned.Get();
  RunRequest request{.fetches = fetches, .targets = targets};
  for (const auto [name, tensor] : feeds)
    request.feeds[nb::cast<std::string>(name)] = nb::cast<Tensor>(tensor);
  const TracedRun run = WithoutGil([&](ReleasedGil& gil) {
    request.should_cancel = [&] { return gil.Interrupted(); };
    return with_metadata ? session.RunWithFullTrace(request)
                         : TracedRun{.fetched = session.Run(request), .run_metadata = {}};
  });
  nb::list fetched;
  for (const Tensor& tensor : run.fetched) fetched.append(ToPython(tensor));
  return nb::make_tuple(fetched, Bytes(run.run_metadata));
}

// That of a placeholder, or "" for any other tensor.
std::string DeclaredType(const OwnedSession& owned, const std::string& tensor) {
  const Graph& graph = owned.Get().graph();
  const std::optional<std::size_t> index = graph.Find(TensorName::Parse(tensor).node);
  if (!index) return {};
  const Attrs& attrs = graph.nodes()[*index].attrs;
  const auto dtype = attrs.find("dtype");
  return dtype != attrs.end() && dtype->second.kind() == AttrKind::kType
             ? ToString(dtype->second.AsType())
             : "";
}

nb::dict TensorsOf(const std::map<std::string, SavedModel::Port>& ports) {
  nb::dict tensors;
  for (const auto& [key, port] : ports) tensors[Text(key)] = Text(port.tensor);
  return tensors;
}

// Gives the session, and the tensors of a SavedModel's inputs and outputs by their keys.
nb::tuple Open(const nb::bytes& source, bool is_path, const std::string& signature,
               int inter_op_threads, int intra_op_threads) {
  const std::string bytes(View(source));
  const ContextOptions options{.inter_op_threads = inter_op_threads,
                               .intra_op_threads = intra_op_threads};
  SavedModel model;
  Session session = WithoutGil([&] {
    if (!is_path) return Session(Graph::FromGraphDef(bytes), options);
    if (!SavedModel::IsAt(bytes)) return Session(Graph::Load(bytes), options);
    model = SavedModel::Load(bytes, signature);
    return Session(model, options);
  });
  return nb::make_tuple(OwnedSession(std::move(session)), TensorsOf(model.inputs),
                        TensorsOf(model.outputs));
}

void Bind(nb::module_& module) {
  const nb::class_<Tensor> tensor(module, "Tensor");
  module.def("tensor", TensorFrom);
  nb::class_<OwnedSession>(module, "Session").def("run", Run).def("declared_type", DeclaredType);
  module.def("open", Open);
}

}  // namespace
}  // namespace stepscope::internal::python

// NOLINTNEXTLINE: nanobind's macro
NB_MODULE(_runtime, module) { stepscope::internal::python::Bind(module); }
