#include <algorithm>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "cli/runtime/commands.h"
#include "cli/terminal.h"
#include "exporters/json_document.h"
#include "graph/signature.h"
#include "stepscope/kernel.h"

namespace stepscope::internal::cli {
namespace {

std::string Lowercase(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

const OpDef& OpNamed(const std::string& name) {
  if (const OpDef* const op = FindOp(name)) return *op;
  std::string similar;
  for (const OpDef* const op : ListOps()) {
    if (Lowercase(op->name).find(Lowercase(name)) == std::string::npos) continue;
    similar += (similar.empty() ? "; there is " : ", ") + op->name;
  }
  throw Error(ErrorCode::kNotFound, fmt::format("there is no op '{}'{}", name, similar));
}

std::vector<std::string> TypeNames(const KernelDef& kernel) {
  std::vector<std::string> names;
  names.reserve(kernel.types.size());
  for (const DType dtype : kernel.types) names.push_back(ToString(dtype));
  return names;
}

std::string Listing() {
  const std::vector<const OpDef*> ops = ListOps();
  std::string text;
  for (const OpDef* const op : ops) text += fmt::format("{:<23} {}\n", op->name, op->summary);
  return text +
         fmt::format("\n{} ops, with {} kernels. For one op's signature: stepscope ops NAME\n",
                     ops.size(), KernelInstructionSet());
}

std::string Details(const OpDef& op) {
  std::string text =
      fmt::format("{}\n\n{}\n\nKernels:\n", op.summary, graph::SpellSignature(op, "\n  "));
  for (const KernelDef& kernel : KernelsOf(op.name)) {
    text += kernel.type_attr.empty() ? "  CPU" : fmt::format("  CPU, for {} in", kernel.type_attr);
    for (const std::string& name : TypeNames(kernel)) text += " " + name;
    text += '\n';
  }
  return text;
}

void WriteKernel(exporters::JsonDocument& out, const KernelDef& kernel) {
  out.Add({{"device", "CPU"}, {"type_attr", kernel.type_attr}, {"types", TypeNames(kernel)}});
}

void WriteOp(exporters::JsonDocument& out, const OpDef* op) {
  out.Add({{"name", op->name}, {"summary", op->summary}, {"signature", SignatureOf(*op)}});
  out.Key("kernels").Objects(KernelsOf(op->name), WriteKernel);
}

std::string AsJson(const std::vector<const OpDef*>& ops) {
  exporters::JsonDocument out;
  out.Add({{"instruction_set", KernelInstructionSet()}});
  out.Key("ops").Objects(ops, WriteOp);
  return out.Finish();
}

}  // namespace

void PrintOps(const OpsOptions& options) {
  const std::vector<const OpDef*> ops =
      options.name.empty() ? ListOps() : std::vector{&OpNamed(options.name)};
  if (options.format == OpsFormat::kText)
    return PrintResult(options.name.empty() ? Listing() : Details(*ops[0]));
  if (options.format == OpsFormat::kJson) return PrintResult(AsJson(ops));
  if (OutputIsTerminal()) {
    throw Error(ErrorCode::kInvalidArgument, "that format is binary; send the output to a file");
  }
  const auto serialize = options.format == OpsFormat::kOpList       ? SerializeOpList
                         : options.format == OpsFormat::kKernelList ? SerializeKernelList
                                                                    : SerializeApiDefs;
  PrintResult(serialize(options.name));
}

}  // namespace stepscope::internal::cli
