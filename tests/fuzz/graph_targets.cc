// The files and settings of the runtime and of model analysis.
#include <algorithm>
#include <map>
#include <set>

#include <protozero/varint.hpp>
#include <stepscope/checkpoint.h>
#include <stepscope/export.h>
#include <stepscope/gradients.h>
#include <stepscope/model.h>
#include <stepscope/session.h>

#include "base/crc32c.h"
#include "base/encoding.h"
#include "base/quantities.h"
#include "base/text.h"
#include "graph/signature.h"
#include "service/address.h"
#include "tests/fuzz/target.h"

namespace stepscope::fuzz {
namespace {

void Touch(const Tensor& tensor) {
  if (tensor.dtype() != DType::kResource && tensor.dtype() != DType::kVariant)
    std::ignore = tensor.ToLiteral();
}

// ---- Checkpoints ----

void AppendNumbers(std::string& bytes, std::initializer_list<std::uint64_t> numbers) {
  for (const std::uint64_t number : numbers)
    protozero::write_varint(std::back_inserter(bytes), number);
}

std::string BlockEntry(std::string_view key, std::string_view value) {
  std::string entry;
  AppendNumbers(entry, {0, key.size(), value.size()});
  return entry.append(key).append(value);
}

// An index file around the entries of one block, with the checksums that no fuzzer would guess.
std::string SealedIndex(const std::string& entries) {
  std::string file;
  const auto add_block = [&](const std::string& block) {
    const std::size_t offset = file.size();
    file.append(block).append(4, '\0');  // no restarts
    std::string handle;
    AppendNumbers(handle, {offset, file.size() - offset});
    file += '\0';
    const std::uint32_t checksum =
        internal::base::MaskedCrc32c(std::string_view(file).substr(offset));
    file.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
    return handle;
  };
  const std::string data = add_block(entries);
  std::string footer = add_block("");
  footer += add_block(BlockEntry("", data));
  footer.resize(40);
  return file + footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
}

// ---- Graphs ----

// Small enough that no op takes long.
ContextOptions SmallContext(bool passes) {
  return {.virtual_devices = {{.memory_limit = 256 << 10}, {.memory_limit = 256 << 10}},
          .inter_op_threads = 1,
          .intra_op_threads = 1,
          .passes = {passes, passes, passes, passes}};
}

std::vector<std::string> UnreadNodes(const Graph& graph) {
  std::set<std::string> read;
  for (const Node& node : graph.nodes()) {
    for (const TensorName& input : node.inputs) read.insert(input.node);
  }
  std::vector<std::string> unread;
  for (const Node& node : graph.nodes()) {
    if (!read.contains(node.name)) unread.push_back(node.name);
  }
  return unread;
}

// Zeros for each small placeholder, with 2 for a size that is unknown.
std::map<std::string, Tensor> FeedsFor(const Graph& graph) {
  std::map<std::string, Tensor> feeds;
  for (const Node& node : graph.nodes()) {
    if (node.op != "Placeholder" || !node.attrs.contains("shape") || !node.attrs.contains("dtype"))
      continue;
    Shape shape = node.attrs.at("shape").AsShape().sizes.value_or(Shape());
    std::ranges::replace(shape, kUnknownSize, 2);
    if (ElementCount(shape) > 4096) continue;
    feeds[node.name] = Tensor({.dtype = node.attrs.at("dtype").AsType(), .shape = shape});
  }
  return feeds;
}

// In the order of the file, so that a variable is set before it is read.
void RunEachUnreadNode(const Graph& graph, bool passes) {
  constexpr std::size_t kMostRuns = 8;
  Session session(graph, SmallContext(passes));
  bool was_cancelled = false;  // a loop need not end
  RunRequest request{.feeds = FeedsFor(graph), .should_cancel = [&, asked = 0]() mutable {
                       return was_cancelled = ++asked > 1;
                     }};
  std::vector<std::string> nodes = UnreadNodes(graph);
  nodes.resize(std::min(nodes.size(), kMostRuns));
  for (const std::string& node : nodes) {
    const OpDef* const op = graph.FindSignature(graph.nodes()[*graph.Find(node)].op);
    request.fetches = request.targets = {node};
    if (op == nullptr || op->outputs.empty()) request.fetches.clear();
    Attempt([&] {
      std::ranges::for_each(
          passes ? session.Run(request) : session.RunWithFullTrace(request).fetched, Touch);
    });
    if (was_cancelled) return;
  }
}

void Differentiate(const Graph& graph) {
  GraphBuilder builder;
  builder.Import(graph);
  if (graph.nodes().empty()) return;
  Gradients(builder, {builder.Find(graph.nodes().back().name)},
            {builder.Find(graph.nodes().front().name)});
  RunEachUnreadNode(builder.graph(), true);
}

void WriteAndReadBack(const Graph& graph) {
  const std::string bytes = graph.ToGraphDef();
  Require(Attempt([&] {
            Require(Graph::FromGraphDef(bytes).nodes().size() == graph.nodes().size(),
                    "a graph keeps its nodes");
          }),
          "a graph that we write can be read");
}

// ---- Models ----

void Show(const Model& model, ModelOptions options, ModelView view) {
  options.view = view;
  const ModelReport report = model.Show(options);
  std::string text = ToText(report);
  if (view == ModelView::kOp) std::ranges::replace(text, '\t', ' ');  // tfprof's layout has tabs
  RequireFitForTerminal(text);
  RequireJson(ToJson(report));
  ToProto(report);
  ToPprof(report);
}

}  // namespace

void ReadNpy(std::string_view input) {
  const Tensor tensor = LoadNpy(ScratchFile("in.npy", input));
  const std::string copy = ScratchFile("out.npy", "");
  SaveNpy(tensor, copy);
  Require(Attempt([&] { Require(LoadNpy(copy).bytes() == tensor.bytes(), "an array is kept"); }),
          "an array that we write can be read");
}

void ReadCheckpoint(std::string_view input) {
  enum Part : std::uint8_t { kKey = 1, kValue, kRawEntries, kData, kWholeIndex, kLatest };
  std::map<std::uint32_t, std::string> parts;
  std::string entries;
  ForEachPart(input, [&](std::uint32_t number, std::string_view part) {
    if (number == kValue) entries += BlockEntry(parts[kKey], part);
    if (number == kRawEntries) entries += part;
    parts[number] = part;
  });
  ScratchFile("c.data-00000-of-00001", parts[kData]);
  std::string path = ScratchFile(
      "c.index", parts.contains(kWholeIndex) ? parts[kWholeIndex] : SealedIndex(entries));
  if (parts.contains(kLatest))
    path = ScratchFile("checkpoint", parts[kLatest]).substr(0, path.rfind('/'));
  const CheckpointReader reader(path);
  for (const CheckpointReader::Entry& entry : reader.entries())
    Attempt([&] { Touch(reader.Read(entry.name)); });
}

void RunGraph(std::string_view input) {
  const Graph graph = Graph::FromGraphDef(input);
  AttemptOneOf(input, {[&] { RunEachUnreadNode(graph, true); },
                       [&] { RunEachUnreadNode(graph, false); }, [&] { Differentiate(graph); },
                       [&] {
                         WriteAndReadBack(graph);
                         std::ignore = Model(graph).Show(ModelOptions::FloatOperations());
                       }});
}

void LoadSavedModel(std::string_view input) {
  const SavedModel model = SavedModel::Load(ScratchFile("saved_model.pb", input));
  AttemptOneOf(input, {[&] { RunEachUnreadNode(model.graph, true); },
                       [&] { std::ignore = Session(model, SmallContext(true)); },
                       [&] { std::ignore = Model(model.graph).Show({}); }});
}

void AnalyzeModel(std::string_view input) {
  enum Part : std::uint8_t { kModel = 1, kRun, kOpLog, kOption };
  Model model{Graph()};
  ModelOptions options;
  options.Set("select",
              "params,float_ops,micros,accelerator_micros,cpu_micros,bytes,peak_bytes,"
              "residual_bytes,output_bytes,device,op_types,occurrence,input_shapes");
  ForEachPart(input, [&](std::uint32_t number, std::string_view part) {
    Attempt([&] {
      if (number == kModel) model = Model::Load(ScratchFile("model", part));
      if (number == kRun) model.LoadSteps(ScratchFile("run", part));
      if (number == kOpLog) model.AddOpLog(part);
      if (const std::size_t equals = part.find('='); number == kOption)
        options.Set(part.substr(0, equals), part.substr(equals + 1));
    });
  });
  AttemptOneOf(
      input, {[&] { Show(model, options, ModelView::kScope); },
              [&] { Show(model, options, ModelView::kOp); },
              [&] { Show(model, options, ModelView::kGraph); },
              [&] { Show(model, options, ModelView::kCode); },
              [&] { RequireJson(Serialize(model.Timeline(options), TraceFormat::kChromeJson)); },
              [&] {
                RequireFitForTerminal(ToText(model.Advise()));
                const std::string saved = model.ToProfile();
                Require(Attempt([&] { Model::FromProfile(saved); }), "a saved profile can be read");
              }});
}

void ParseSettings(std::string_view input) {
  Attempt([&] { Require(internal::base::ParseDuration(input) >= 0, "no duration is negative"); });
  Attempt([&] { internal::base::ParseSize(input); });
  Attempt([&] { internal::base::ParseShare(input); });
  Attempt([&] { Require(internal::base::ParseFactor(input) > 1, "a factor is above 1"); });
  Attempt([&] { std::ignore = internal::service::Address::Parse(std::string(input)).ToString(); });
  Attempt([&] { std::ignore = TensorName::Parse(input).ToString(); });
  Attempt([&] { SignatureOf(internal::graph::ParseOp({.signature = input})); });
  Attempt([&] {
    static Context context(SmallContext(true));
    const DeviceScope scope(context, input);
  });
  RequireJson(internal::base::ToJsonString(internal::base::FileTextToUtf8(input)));
  RequireFitForTerminal(internal::base::ToTerminalText(input));
}

}  // namespace stepscope::fuzz
