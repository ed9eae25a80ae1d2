// Applies the options to a view's tree: what is counted, what is shown, and in what order.
#include "model/views.h"

#include <utility>

#include "base/invalid_argument.h"
#include "base/readable.h"
#include "model/figures.h"
#include "model/trees.h"

namespace stepscope::internal::model {
namespace {

// tfprof's op types for the rows that stand for no node.
constexpr std::string_view kScopeParent = "_kTFScopeParent";
constexpr std::string_view kGraphParent = "_TFGraphParent";

void AddStepTo(ModelFigures& figures, const NodeStep& step) {
  const auto add = [](std::int64_t& sum, std::int64_t value) { sum = CappedSum(sum, value); };
  add(figures.run_count, step.run_count);
  for (const NodeStep::Execution& run : step.executions) {
    add(figures.exec_micros, run.micros);
    add(run.on_accelerator ? figures.accelerator_exec_micros : figures.cpu_exec_micros, run.micros);
  }
  for (const NodeStep::Memory& memory : step.memory) {
    add(figures.requested_bytes, memory.requested);
    add(figures.peak_bytes, memory.peak);
    add(figures.residual_bytes, memory.residual);
    add(figures.output_bytes, memory.output);
  }
}

ModelFigures FiguresOf(const ProfileNode& node, std::int64_t step) {
  ModelFigures figures{.definition_count = 1};
  if (step < 0) {
    for (const auto& [number, each] : node.steps) AddStepTo(figures, each);
  } else if (const auto found = node.steps.find(step); found != node.steps.end()) {
    AddStepTo(figures, found->second);
  }
  // Rates come from the sums, which rounding has not touched.
  figures.timed_micros = figures.accelerator_exec_micros > 0 ? figures.accelerator_exec_micros
                                                             : figures.cpu_exec_micros;
  figures.timed_float_ops = CappedProduct(node.flops, figures.run_count);
  figures.timed_bytes = CappedProduct(node.bytes, figures.run_count);
  if (step < 0 && node.steps.size() > 1) {
    for (const FigureSpec& figure : kFigures) figures.*figure.value /= std::ssize(node.steps);
    figures.run_count /= std::ssize(node.steps);
  }
  figures.float_ops = CappedProduct(node.flops, node.steps.empty() ? 1 : figures.run_count);
  figures.parameters = node.shape.empty() ? 0 : ElementsIn(node.shape);
  return figures;
}

class ViewMaker {
 public:
  ViewMaker(const Profile& profile, const ModelOptions& options)
      : profile_(&profile),
        options_(&options),
        patterns_(options),
        accounted_(AccountedNodes(profile, patterns_.account)),
        tree_(MakeTree(profile, options.view)),
        states_(tree_.items.size()),
        children_(tree_.items.size()) {
    const auto* const order = std::ranges::find(kFigures, options.order_by, &FigureSpec::option);
    if (order != std::end(kFigures)) order_by_ = order->value;
    if (options.order_by == "occurrence" && GroupsNodes(options.view))
      order_by_ = &ModelFigures::definition_count;
  }

  std::vector<ModelReport::Row> MakeRows() {
    for (std::size_t i = 1; i < states_.size(); ++i) Account(i);
    if (is(ModelView::kOp)) {
      ChooseOps();
    } else {
      AddUp();
      Choose();
      Arrange();
    }
    std::size_t count = 1;
    for (const std::vector<std::size_t>& children : children_) count += children.size();
    std::vector<ModelReport::Row> rows;
    rows.reserve(count);
    WalkDown(children_,
             [&](std::size_t item, std::size_t depth) { rows.push_back(RowOf(item, depth)); });
    return rows;
  }

  [[nodiscard]] const std::vector<bool>& accounted() const { return accounted_; }
  [[nodiscard]] std::size_t unplaced_nodes() const { return tree_.unplaced_nodes; }
  [[nodiscard]] bool is_cut_by_depth() const { return is_cut_by_depth_; }

 private:
  struct State {
    ModelFigures own;
    ModelFigures total;
    bool accounted = false;
    bool kept = false;      // it is in the tree that the type regexes leave
    bool started = false;   // it is a start, or below one
    bool descends = false;  // what is below it may be shown
    std::int64_t depth = 1;
    std::size_t holder = 0;  // the nearest item that is shown, from itself up
  };

  [[nodiscard]] bool is(ModelView view) const { return options_->view == view; }

  [[nodiscard]] bool Includes(std::size_t node) const {
    return accounted_[node] || !GroupsNodes(options_->view);
  }

  void Account(std::size_t item) {
    State& state = states_[item];
    const std::vector<std::size_t>& nodes = tree_.items[item].nodes;
    for (const std::size_t node : nodes) {
      if (Includes(node)) state.own += FiguresOf(profile_->nodes[node], options_->step);
      state.accounted = state.accounted || accounted_[node];
    }
    if (!nodes.empty()) return;
    const bool is_scope = is(ModelView::kScope);
    state.accounted =
        is_scope ? patterns_.account.Match(kScopeParent) : patterns_.account.match_all();
    state.own.definition_count = is_scope ? 1 : 0;
  }

  // An item that is not accounted stays for the sake of those below it, and then counts itself too.
  // The graph view drops it, and moves those up.
  void AddUp() {
    for (std::size_t i = states_.size(); i-- > 1;) {
      State& state = states_[i];
      state.kept = state.accounted || (state.kept && !is(ModelView::kGraph));
      if (state.kept) state.total += state.own;
      State& parent = states_[tree_.items[i].parent];
      parent.total += state.total;
      parent.kept = parent.kept || state.kept;
    }
  }

  [[nodiscard]] bool PassesFilters(std::size_t item) const {
    const State& state = states_[item];
    for (const FigureSpec& figure : kFigures) {
      const bool tests_own = figure.unit == Unit::kCount && !GroupsNodes(options_->view);
      if ((tests_own ? state.own : state.total).*figure.value < options_->*figure.minimum)
        return false;
    }
    const std::int64_t occurrence =
        is(ModelView::kOp) ? state.own.definition_count : state.own.run_count;
    return (is(ModelView::kCode) || occurrence >= options_->min_occurrence) &&
           patterns_.Shows(tree_.items[item].name);
  }

  // The root is at depth 1, and each start at depth 2.
  void Choose() {
    states_[0].descends = !patterns_.trim.Match(tree_.items[0].name);
    for (std::size_t i = 1; i < states_.size(); ++i) {
      State& state = states_[i];
      const State& parent = states_[tree_.items[i].parent];
      const std::string_view name = tree_.items[i].name;
      state.started = parent.started || (state.kept && patterns_.start.Match(name));
      state.descends = parent.descends;
      state.depth = parent.depth;
      state.holder = parent.holder;
      if (!state.kept || !state.started || !parent.descends) continue;
      ++state.depth;
      state.descends = !patterns_.trim.Match(name);
      if ((is(ModelView::kCode) && !state.descends) || !PassesFilters(i)) continue;
      if (state.depth > options_->max_depth) {
        is_cut_by_depth_ = true;
        state.descends = false;
        continue;
      }
      children_[parent.holder].push_back(i);
      state.holder = i;
    }
  }

  void Arrange() {
    const bool recounts = options_->account_displayed_op_only && !is(ModelView::kCode);
    if (recounts) states_[0].own.definition_count = 1;
    for (std::size_t i = states_.size(); i-- > 0;) {
      Sort(children_[i]);
      if (!recounts) continue;
      states_[i].total = states_[i].own;
      for (const std::size_t child : children_[i]) states_[i].total += states_[child].total;
    }
  }

  // With the same comparisons on the same order, std::sort leaves ties where tfprof has them.
  void Sort(std::vector<std::size_t>& items) const {
    const bool by_own = order_by_ == &ModelFigures::definition_count;
    // NOLINTNEXTLINE(modernize-use-ranges): that may be another algorithm
    std::sort(items.begin(), items.end(), [&](std::size_t a, std::size_t b) {
      if (order_by_ == nullptr) return tree_.items[a].name < tree_.items[b].name;
      return by_own ? states_[a].own.*order_by_ > states_[b].own.*order_by_
                    : states_[a].total.*order_by_ > states_[b].total.*order_by_;
    });
  }

  void AddUpFromLast(const std::vector<std::size_t>& items) {
    ModelFigures& sum = states_[0].total = {};
    for (std::size_t i = items.size(); i-- > 0;)
      states_[items[i]].total = sum += states_[items[i]].own;
  }

  // The op view is a chain, in which a row's depth is its place from 0.
  void ChooseOps() {
    std::vector<std::size_t> chain;
    for (std::size_t i = 1; i < states_.size(); ++i) {
      states_[i].total = states_[i].own;
      chain.push_back(i);
    }
    Sort(chain);
    std::erase_if(chain, [&](std::size_t i) { return !states_[i].accounted; });
    AddUpFromLast(chain);
    std::int64_t depth = -1;
    for (const std::size_t i : chain) {
      const std::string_view name = tree_.items[i].name;
      if (depth < 0 && !options_->start_name_regexes.empty() && !patterns_.start.Match(name))
        continue;
      ++depth;
      if (patterns_.trim.Match(name)) break;
      if (!PassesFilters(i)) continue;
      is_cut_by_depth_ = depth > options_->max_depth;
      if (is_cut_by_depth_) break;
      children_[0].push_back(i);
    }
    if (options_->account_displayed_op_only) AddUpFromLast(children_[0]);
  }

  [[nodiscard]] ModelReport::Node NodeOf(const ProfileNode& source) const {
    ModelReport::Node node{.name = source.name,
                           .device = std::string(profile_->strings[source.device]),
                           .shape = source.shape,
                           .figures = FiguresOf(source, options_->step)};
    node.types.reserve(source.types.size());
    for (const StringId type : source.types) node.types.emplace_back(profile_->strings[type]);
    std::ranges::sort(node.types);
    node.input_shapes.reserve(source.inputs.size());
    for (const auto& [input, output] : source.inputs) {
      const std::vector<Shape>& shapes = profile_->nodes[input].output_shapes;
      node.input_shapes.push_back(output < shapes.size() ? shapes[output] : Shape{});
    }
    return node;
  }

  [[nodiscard]] ModelReport::Row RowOf(std::size_t index, std::size_t depth) const {
    const Tree::Item& item = tree_.items[index];
    const State& state = states_[index];
    ModelReport::Row row{.name = std::string(item.name),
                         .depth = depth,
                         .accounted = state.accounted,
                         .own = state.own,
                         .total = state.total,
                         .file = std::string(profile_->strings[item.frame.file]),
                         .function = std::string(profile_->strings[item.frame.function]),
                         .line = item.frame.line};
    for (const std::size_t node : item.nodes) {
      if (Includes(node)) row.nodes.push_back(NodeOf(profile_->nodes[node]));
    }
    if (item.nodes.empty() && !GroupsNodes(options_->view)) {
      row.nodes.push_back(
          {.name = row.name,
           .types = {std::string(is(ModelView::kScope) ? kScopeParent : kGraphParent)},
           .figures = state.own});
    }
    return row;
  }

  const Profile* profile_;
  const ModelOptions* options_;
  OptionPatterns patterns_;
  std::vector<bool> accounted_;
  Tree tree_;
  std::vector<State> states_;
  std::vector<std::vector<std::size_t>> children_;   // those that are shown
  std::int64_t ModelFigures::* order_by_ = nullptr;  // null for the name
  bool is_cut_by_depth_ = false;
};

std::vector<ModelReport::Uncounted> ListUncounted(const Profile& profile,
                                                  const std::vector<bool>& accounted) {
  constexpr std::string_view kReasons[] = {"", "no formula", "unknown shapes",
                                           "a function that is missing, recursive or too large",
                                           "not in the op log"};
  std::map<std::pair<graph::Uncounted, std::string_view>, std::size_t> counts;
  for (std::size_t i = 0; i < profile.nodes.size(); ++i) {
    const ProfileNode& node = profile.nodes[i];
    if (accounted[i] && node.uncounted != graph::Uncounted::kNo)
      ++counts[{node.uncounted, profile.strings[node.op]}];
  }
  std::vector<ModelReport::Uncounted> listed;
  listed.reserve(counts.size());
  for (const auto& [key, nodes] : counts) {
    listed.push_back({.op = std::string(key.second),
                      .reason = std::string(kReasons[static_cast<std::size_t>(key.first)]),
                      .nodes = nodes});
  }
  return listed;
}

void WarnOfFlops(const Profile& profile, ModelReport& report) {
  std::string_view reason;
  for (const ModelReport::Uncounted& type : report.uncounted) {
    if (std::exchange(reason, type.reason) != type.reason) {
      report.warnings.push_back(fmt::format("FLOPs not counted ({}): ", reason));
    } else {
      report.warnings.back() += ", ";
    }
    report.warnings.back() += fmt::format("{} x{}", type.op, type.nodes);
  }
  report.warnings.insert(report.warnings.end(), profile.flop_notes.begin(),
                         profile.flop_notes.end());
}

void Warn(const Profile& profile, const ViewMaker& view, ModelReport& report) {
  const ModelOptions& options = report.options;
  std::vector<std::string>& warnings = report.warnings = RunWarnings(profile);
  const bool needs_run = Selects(options, "throughput") ||
                         std::ranges::any_of(kFigures, [&](const FigureSpec& figure) {
                           return figure.unit != Unit::kCount && Selects(options, figure.option);
                         });
  if (needs_run && profile.steps.empty())
    warnings.emplace_back("times and memory are 0, because there is no RunMetadata");
  if (std::ranges::count(view.accounted(), true) == 0) {
    warnings.emplace_back(
        std::ranges::count(options.account_type_regexes, kTrainableTag) > 0
            ? "no node is marked as trainable, which a GraphDef cannot do. Give an op log, or "
              "count all variables with --account-type-regexes 'VariableV2|VarHandleOp'"
            : "no node has a type that account_type_regexes matches");
  }
  if (Selects(options, "params")) {
    warnings.insert(warnings.end(), profile.parameter_notes.begin(), profile.parameter_notes.end());
  }
  if (Selects(options, "float_ops") || Selects(options, "throughput")) WarnOfFlops(profile, report);
  if (Selects(options, "tensor_value"))
    warnings.emplace_back("tensor_value shows nothing, because no checkpoint is read");
  if (view.unplaced_nodes() > 0) {
    warnings.push_back(
        fmt::format("the code view has no source line for {}, left out of its totals",
                    base::Counted(view.unplaced_nodes(), "node")));
  }
  if (view.is_cut_by_depth())
    warnings.push_back(fmt::format("rows past max_depth {} are not shown", options.max_depth));
}

}  // namespace

void CheckStep(const Profile& profile, std::int64_t step) {
  if (step < 0 || profile.steps.contains(step)) return;
  constexpr std::size_t kLongestList = 200;
  std::string steps;
  for (const std::int64_t each : profile.steps) {
    if (steps.size() < kLongestList) steps += fmt::format("{}{}", steps.empty() ? "" : ", ", each);
  }
  throw Error(ErrorCode::kNotFound,
              fmt::format("there is no step {}; {}{}{}", step,
                          steps.empty() ? "no RunMetadata was given" : "the steps are ", steps,
                          steps.size() < kLongestList ? "" : ", ..."));
}

std::vector<bool> AccountedNodes(const Profile& profile, const Patterns& types) {
  std::vector<std::optional<bool>> matches(profile.strings.size());
  std::vector<bool> accounted;
  accounted.reserve(profile.nodes.size());
  for (const ProfileNode& node : profile.nodes) {
    accounted.push_back(std::ranges::any_of(node.types, [&](StringId type) {
      std::optional<bool>& match = matches[type];
      if (!match) match = types.Match(profile.strings[type]);
      return *match;
    }));
  }
  return accounted;
}

std::vector<std::string> RunWarnings(const Profile& profile) {
  std::vector<std::string> warnings = profile.notes;
  if (profile.misses_streams) {
    warnings.emplace_back(
        "ops ran on a GPU and its kernels were not recorded, so accelerator time is missing; "
        "TensorFlow may not have found CUPTI");
  }
  return warnings;
}

bool HasStacks(const Profile& profile) {
  return std::ranges::any_of(profile.nodes,
                             [](const ProfileNode& node) { return !node.stack.empty(); });
}

ModelReport MakeView(const Profile& profile, const ModelOptions& options) {
  CheckOptions(options);
  CheckStep(profile, options.step);
  if (options.view == ModelView::kCode && !HasStacks(profile)) {
    throw Error(ErrorCode::kFailedPrecondition,
                "the code view needs the source line of each node, which a GraphDef does not hold; "
                "give an op log with stacks, or a saved profile");
  }
  ViewMaker view(profile, options);
  ModelReport report{.options = options,
                     .rows = view.MakeRows(),
                     .uncounted = ListUncounted(profile, view.accounted()),
                     .warnings = {}};
  Warn(profile, view, report);
  return report;
}

}  // namespace stepscope::internal::model
