#include "stepscope/model.h"

#include <cstring>
#include <utility>

#include "base/errors.h"
#include "base/file.h"
#include "model/inputs.h"
#include "model/views.h"
#include "model/wire.h"
#include "proto/event_fields.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;
using internal::base::WireField;

// Calls use(bytes) on a file's content, and names the file in any Error.
template <typename Use>
auto WithFile(const std::string& path, const Use& use) {
  const std::string bytes =
      internal::base::ReadFile(path, std::numeric_limits<std::int32_t>::max());
  return internal::base::WithContext([&] { return "cannot load '" + path + "'"; },
                                     [&] { return use(std::string_view(bytes)); });
}

// The graph and the runs in one of TensorBoard's event files. It borrows the file's bytes.
struct EventFile {
  static constexpr std::size_t kHeaderBytes = 12;  // a record's length, and that length's checksum
  static constexpr std::size_t kFooterBytes = 4;

  static bool Recognizes(std::string_view bytes) {
    return bytes.size() > kHeaderBytes && bytes[7] == '\0' &&
           bytes.substr(kHeaderBytes, 32).find("brain.Event:") != std::string_view::npos;
  }

  explicit EventFile(std::string_view bytes) {
    while (bytes.size() >= kHeaderBytes + kFooterBytes) {
      std::uint64_t length = 0;
      std::memcpy(&length, bytes.data(), sizeof(length));
      if (length > bytes.size() - kHeaderBytes - kFooterBytes) break;
      internal::model::ReadWhole(bytes.substr(kHeaderBytes, length), "event file",
                                 [&](const WireField& event) { Read(event); });
      bytes.remove_prefix(kHeaderBytes + length + kFooterBytes);
    }
    is_cut = !bytes.empty();
  }

  void Read(const WireField& event) {
    using internal::proto::tf_event::Event;
    event.ForEach([&](const WireField& field) {
      if (field.number() == Event::kGraphDef) graph = field.Bytes();
      if (field.number() != Event::kTaggedRunMetadata) return;
      runs.emplace_back(
          event.IntAt(Event::kStep),
          field.MessageAt(internal::proto::tf_event::TaggedRunMetadata::kBytes).Bytes());
    });
  }

  std::string_view graph;
  std::vector<std::pair<std::int64_t, std::string_view>> runs;
  bool is_cut = false;
};

}  // namespace

class Model::State {
 public:
  [[nodiscard]] internal::model::GraphSource* source() { return graph ? &*graph : nullptr; }

  [[nodiscard]] std::int64_t NextStep() const {
    return profile.steps.empty() ? 0 : internal::model::CappedSum(*profile.steps.rbegin(), 1);
  }

  // A writer need not number its runs, and then they all claim step 0.
  void AddRuns(const EventFile& events) {
    for (const auto& [step, run] : events.runs) {
      AddRunMetadata(step < 0 || profile.steps.contains(step) ? NextStep() : step, run, profile,
                     source());
    }
    if (events.is_cut) profile.notes.emplace_back("the event file ends inside a record");
  }

  internal::model::Profile profile;
  std::optional<internal::model::GraphSource> graph;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

Model::Model(Graph graph) : state_(std::make_unique<State>()) {
  state_->graph.emplace(std::move(graph), state_->profile);
}

Model Model::FromProfile(std::string_view bytes) {
  auto state = std::make_unique<State>();
  ReadProfile(bytes, state->profile);
  return Model(std::move(state));
}

Model Model::Load(const std::string& path) {
  return WithFile(path, [](std::string_view bytes) {
    if (!EventFile::Recognizes(bytes)) {
      return internal::model::LooksLikeProfile(bytes) ? FromProfile(bytes)
                                                      : Model(Graph::FromGraphDef(bytes));
    }
    const EventFile events(bytes);
    if (events.graph.empty()) throw InvalidArgument("this event file holds no graph");
    Model model(Graph::FromGraphDef(events.graph));
    model.state_->AddRuns(events);
    return model;
  });
}

void Model::SetShape(const std::string& tensor, const Shape& shape) {
  internal::model::GraphSource* const source = state_->source();
  if (source == nullptr) {
    throw Error(ErrorCode::kFailedPrecondition,
                "a profile holds no graph to infer shapes in; load the graph instead");
  }
  source->SetShape(tensor, shape);
}

void Model::AddStep(std::int64_t step, std::string_view run_metadata) {
  AddRunMetadata(step, run_metadata, state_->profile, state_->source());
}

void Model::LoadSteps(const std::string& path) {
  WithFile(path, [&](std::string_view bytes) {
    if (!EventFile::Recognizes(bytes)) return AddStep(state_->NextStep(), bytes);
    const EventFile events(bytes);
    if (events.runs.empty()) throw InvalidArgument("this event file holds no RunMetadata");
    state_->AddRuns(events);
  });
}

void Model::AddOpLog(std::string_view op_log) {
  internal::model::AddOpLog(op_log, state_->profile, state_->source());
}

void Model::LoadOpLog(const std::string& path) {
  WithFile(path, [&](std::string_view bytes) { AddOpLog(bytes); });
}

std::vector<std::int64_t> Model::steps() const {
  return {state_->profile.steps.begin(), state_->profile.steps.end()};
}

ModelReport Model::Show(const ModelOptions& options) const {
  return MakeView(state_->profile, options);
}

Trace Model::Timeline(const ModelOptions& options) const {
  return MakeTimeline(state_->profile, options);
}

ModelAdvice Model::Advise() const { return MakeAdvice(state_->profile); }
std::string Model::ToProfile() const { return WriteProfile(state_->profile); }
void Model::Save(const std::string& path) const { internal::base::WriteFile(path, ToProfile()); }

}  // namespace stepscope
