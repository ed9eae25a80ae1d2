// What can be asked of a Model, and its answers. Options and figures have tfprof's names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/tensor_type.h"

namespace stepscope {

enum class ModelView : std::uint8_t {
  kScope,  ///< A tree by the slashes in the nodes' names.
  kOp,     ///< A row for each op type.
  kGraph,  ///< A tree from each node that nothing reads, through its inputs.
  kCode,   ///< A tree of the source lines that made the nodes.
};

/// "scope", "op", "graph" or "code".
STEPSCOPE_API std::string_view NameOf(ModelView view);

/// The defaults are those of tfprof's ProfileOptionBuilder. docs/model.md explains each option.
struct STEPSCOPE_API ModelOptions {
  static ModelOptions TrainableParameters();
  static ModelOptions FloatOperations();
  static ModelOptions TimeAndMemory();

  /// Op types by time, with the GFLOP/s and GB/s that they achieved.
  static ModelOptions Throughput();

  /// Sets an option from text, with commas between the items of a list. Throws Error for an option
  /// that does not exist or a value that it cannot take.
  void Set(std::string_view option, std::string_view value);

  ModelView view = ModelView::kScope;
  std::vector<std::string> select{"micros"};
  std::string order_by = "name";
  std::int64_t step = -1;  ///< -1 for each node's mean over the steps that it is in.

  std::int64_t max_depth = 100;
  std::int64_t min_bytes = 0;
  std::int64_t min_peak_bytes = 0;
  std::int64_t min_residual_bytes = 0;
  std::int64_t min_output_bytes = 0;
  std::int64_t min_micros = 0;
  std::int64_t min_accelerator_micros = 0;
  std::int64_t min_cpu_micros = 0;
  std::int64_t min_params = 0;
  std::int64_t min_float_ops = 0;
  std::int64_t min_occurrence = 0;

  /// Each is RE2's, and must match the whole of a type or a name.
  std::vector<std::string> account_type_regexes{".*"};
  std::vector<std::string> start_name_regexes{".*"};
  std::vector<std::string> trim_name_regexes{};
  std::vector<std::string> show_name_regexes{".*"};
  std::vector<std::string> hide_name_regexes{};
  bool account_displayed_op_only = false;
};

/// Sums stop at the largest std::int64_t.
struct STEPSCOPE_API ModelFigures {
  std::int64_t parameters = 0;
  std::int64_t float_ops = 0;
  std::int64_t exec_micros = 0;
  std::int64_t accelerator_exec_micros = 0;
  std::int64_t cpu_exec_micros = 0;
  std::int64_t requested_bytes = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t residual_bytes = 0;
  std::int64_t output_bytes = 0;
  std::int64_t run_count = 0;
  std::int64_t definition_count = 0;

  /// The work of the nodes that were timed, and how long it took: on the accelerator for a node
  /// that used one, and else on the CPU. The bytes are those of their inputs and outputs.
  std::int64_t timed_float_ops = 0;
  std::int64_t timed_bytes = 0;
  std::int64_t timed_micros = 0;

  /// 0 if nothing was timed.
  [[nodiscard]] double gflops_per_second() const;
  [[nodiscard]] double gigabytes_per_second() const;

  ModelFigures& operator+=(const ModelFigures& other);
  bool operator==(const ModelFigures& other) const = default;
};

/// It holds copies, and may outlive its Model.
struct ModelReport {
  /// As in tfprof, a scalar's shape is [1], and one of unknown rank is empty.
  struct Node {
    std::string name;
    std::string device{};               ///< In lower case; empty if it never ran.
    std::vector<std::string> types{};   ///< Its op, its device and its tags, sorted.
    Shape shape{};                      ///< Its attribute of that name.
    std::vector<Shape> input_shapes{};  ///< Control inputs included.
    ModelFigures figures{};
  };

  struct Row {
    std::string name;
    std::size_t depth = 0;
    bool accounted = false;  ///< Its own type is one of those asked for.
    ModelFigures own{};
    ModelFigures total{};       ///< With all below it; in the op view, with all after it.
    std::vector<Node> nodes{};  ///< What `own` is the sum of.

    /// In the code view.
    std::string file{};
    std::string function{};
    std::int32_t line = 0;
  };

  /// Nodes of one op type that do arithmetic and add nothing to the FLOPs.
  struct Uncounted {
    std::string op;
    std::string reason;
    std::size_t nodes = 0;
  };

  ModelOptions options;
  std::vector<Row> rows;  ///< The root first, and each row before those below it.
  std::vector<Uncounted> uncounted;
  std::vector<std::string> warnings;  ///< Sentences on whatever weakens the selected figures.

  [[nodiscard]] const ModelFigures& total() const { return rows.front().total; }
};

/// A key to the columns, the warnings, and after "Profile:" the table as tfprof prints it. Safe for
/// a terminal.
STEPSCOPE_API std::string ToText(const ModelReport& report);

/// With every figure, whatever is selected.
STEPSCOPE_API std::string ToJson(const ModelReport& report);

/// tfprof's GraphNodeProto, or for the op and code views its MultiGraphNodeProto, serialized.
STEPSCOPE_API std::string ToProto(const ModelReport& report);

/// A gzipped pprof profile with a sample type for each selected figure. Throws Error if there is
/// none.
STEPSCOPE_API std::string ToPprof(const ModelReport& report);

struct ModelAdvice {
  struct Checker {
    std::string name;                    ///< tfprof's, such as "OperationChecker".
    std::vector<std::string> reports{};  ///< Each may have several lines.
  };
  std::vector<Checker> checkers;  ///< By name.
  std::vector<std::string> warnings;
};

STEPSCOPE_API std::string ToText(const ModelAdvice& advice);
STEPSCOPE_API std::string ToJson(const ModelAdvice& advice);

/// tfprof's AdviceProto, serialized.
STEPSCOPE_API std::string ToProto(const ModelAdvice& advice);

}  // namespace stepscope
