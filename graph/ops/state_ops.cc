// Variables, optimisers, random numbers and calls. A variable's shape may change while a graph
// runs, so kernels check it under the variable's lock, and shape functions only report what was
// declared.
#include "graph/ops/families.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

void DeclaredShape(ShapeContext& context) {
  const PartialShape shape = context.VariableShape(0);
  if (shape.sizes) context.SetOutputShape(0, *shape.sizes);
}

void AssignedShape(ShapeContext& context) { context.SetOutputShape(0, context.InputShape(1)); }

void RandomShape(ShapeContext& context) {
  InputOfRank(context, 0, 1);
  for (std::size_t i = 1; i < context.input_count(); ++i) InputOfRank(context, i, 0);
  context.SetOutputShape(0, SizesIn(context, 0));
}

void KeyAndCounterShape(ShapeContext& context) {
  Merge(context.InputShape(0), {2});
  context.SetOutputShape(0, {1});
  context.SetOutputShape(1, {2});
}

void StatelessRandomShape(ShapeContext& context) {
  InputOfRank(context, 0, 1);
  Merge(context.InputShape(1), {1});
  Merge(context.InputShape(2), {2});
  InputOfRank(context, 3, 0);
  context.SetOutputShape(0, SizesIn(context, 0));
}

#define STEPSCOPE_KEYED                                                                 \
  "(const shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype) " \
  "where dtype: type = float32, Tshape: index = int32"
#define STEPSCOPE_LOCKING " where use_locking: bool = false"
#define STEPSCOPE_MOMENTUM STEPSCOPE_LOCKING ", use_nesterov: bool = false"
#define STEPSCOPE_ADAM \
  "beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T)"
#define STEPSCOPE_SHARING " where shape: shape, container: string = '', shared_name: string = ''"
#define STEPSCOPE_SEEDING " where seed: int = 0, seed2: int = 0, T: index"
#define STEPSCOPE_CALLING " -> (output: Tout) where Tin: list(type) >= 0, Tout: list(type) >= 0, "
#define STEPSCOPE_CALL                           \
  "PartitionedCall(args: Tin)" STEPSCOPE_CALLING \
  "f: func, config: string = '', "               \
  "config_proto: string = '', executor_type: string = ''"
#define STEPSCOPE_IF                              \
  "If(cond: Tcond, input: Tin)" STEPSCOPE_CALLING \
  "then_branch: func, else_branch: func, "        \
  "output_shapes: list(shape) = []"
#define STEPSCOPE_CASE                                      \
  "Case(branch_index: int32, input: Tin)" STEPSCOPE_CALLING \
  "branches: list(func) >= 1, "                             \
  "output_shapes: list(shape) = []"
#define STEPSCOPE_WHILE                                                               \
  "While(input: T) -> (output: T) where T: list(type) >= 0, cond: func, body: func, " \
  "output_shapes: list(shape) = [], parallel_iterations: int = 10"

constexpr OpSpec kStateOps[] = {
    {"NoOp() -> ()", "Does nothing, after its control inputs."},

    {"stateful VariableV2() -> (ref: ref dtype)" STEPSCOPE_SHARING, "A reference variable.",
     ShapeFromAttr},
    {"IsVariableInitialized(ref: ref dtype) -> (is_initialized: bool)",
     "Whether a reference variable has a value.", ScalarShape},
    {"Assign(ref: ref T, value: T) -> (output_ref: ref T) "
     "where validate_shape: bool = true, use_locking: bool = true",
     "Sets a reference variable.", AssignedShape},
    {"AssignAdd(ref: ref T, value: T) -> (output_ref: ref T)" STEPSCOPE_LOCKING,
     "Adds to a reference variable.", AssignedShape, FlopsPerInput<1, 1>},
    {"AssignSub(ref: ref T, value: T) -> (output_ref: ref T)" STEPSCOPE_LOCKING,
     "Subtracts from a reference variable.", AssignedShape, FlopsPerInput<1, 1>},
    {"ApplyGradientDescent(var: ref T, alpha: T, delta: T) -> (out: ref T)" STEPSCOPE_LOCKING,
     "One step of gradient descent on a reference variable.", DeclaredShape},
    {"ApplyMomentum(var: ref T, accum: ref T, lr: T, grad: T, momentum: T) -> (out: ref "
     "T)" STEPSCOPE_MOMENTUM,
     "One step with momentum on a reference variable.", DeclaredShape},
    {"ApplyAdam(var: ref T, m: ref T, v: ref T, " STEPSCOPE_ADAM
     " -> (out: ref T)" STEPSCOPE_MOMENTUM,
     "One step of Adam on a reference variable.", DeclaredShape},

    {"stateful VarHandleOp() -> (resource: resource)" STEPSCOPE_SHARING
     ", dtype: type, debug_name: string = '', allowed_devices: list(string) = []",
     "A handle to a resource variable.", ScalarShape},
    {"stateful VarIsInitializedOp(resource: resource) -> (is_initialized: bool)",
     "Whether a resource variable has a value.", ScalarShape},
    {"stateful ReadVariableOp(resource: resource) -> (value: dtype)",
     "A resource variable's value.", DeclaredShape},
    {"stateful VariableShape(input: resource) -> (output: out_type) where out_type: index = int32",
     "The sizes of a resource variable's value."},
    {"stateful ResourceGather(resource: resource, indices: Tindices) -> (output: dtype) "
     "where batch_dims: int = 0, validate_indices: bool = true, Tindices: index",
     "The rows of a resource variable at these indices."},
    {"stateful AssignVariableOp(resource: resource, value: dtype) -> () "
     "where validate_shape: bool = false",
     "Sets a resource variable."},
    {"stateful AssignAddVariableOp(resource: resource, value: dtype) -> ()",
     "Adds to a resource variable."},
    {"stateful AssignSubVariableOp(resource: resource, value: dtype) -> ()",
     "Subtracts from a resource variable."},
    {"stateful ResourceApplyGradientDescent(var: resource, alpha: T, delta: T) -> "
     "()" STEPSCOPE_LOCKING,
     "One step of gradient descent on a resource variable."},
    {"stateful ResourceApplyMomentum(var: resource, accum: resource, lr: T, grad: T, momentum: T) "
     "-> ()" STEPSCOPE_MOMENTUM,
     "One step with momentum on a resource variable."},
    {"stateful ResourceApplyAdam(var: resource, m: resource, v: resource, " STEPSCOPE_ADAM
     " -> ()" STEPSCOPE_MOMENTUM,
     "One step of Adam on a resource variable."},

    {"stateful RandomUniform(const shape: T) -> (output: dtype)" STEPSCOPE_SEEDING,
     "Random numbers from 0 up to 1.", RandomShape},
    {"stateful RandomUniformInt(const shape: T, minval: Tout, maxval: Tout) -> (output: "
     "Tout)" STEPSCOPE_SEEDING,
     "Random integers from minval up to maxval.", RandomShape},
    {"stateful RandomStandardNormal(const shape: T) -> (output: dtype)" STEPSCOPE_SEEDING,
     "Normal random numbers, of mean 0 and deviation 1.", RandomShape},
    {"stateful TruncatedNormal(const shape: T) -> (output: dtype)" STEPSCOPE_SEEDING,
     "Normal random numbers within two deviations of 0.", RandomShape},
    {"StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64) where Tseed: "
     "index = int64",
     "What a stateless random op needs, from a seed of two integers.", KeyAndCounterShape},
    {"StatelessRandomUniformV2" STEPSCOPE_KEYED, "RandomUniform, from a key and a counter.",
     StatelessRandomShape},
    {"StatelessRandomNormalV2" STEPSCOPE_KEYED, "RandomStandardNormal, from a key and a counter.",
     StatelessRandomShape},

    {STEPSCOPE_CALL, "Calls a function."},
    {"stateful Stateful" STEPSCOPE_CALL, "Calls a function that has effects."},
    {"Stateless" STEPSCOPE_IF, "Calls one of two functions."},
    {"stateful " STEPSCOPE_IF, "Calls one of two functions that have effects."},
    {"Stateless" STEPSCOPE_CASE, "Calls the function at an index, or else the last."},
    {"stateful " STEPSCOPE_CASE, "StatelessCase, for functions that have effects."},
    {"Stateless" STEPSCOPE_WHILE, "Applies the body for as long as the condition holds."},
    {"stateful " STEPSCOPE_WHILE, "StatelessWhile, for functions that have effects."},
};

}  // namespace

std::span<const OpSpec> StateOps() { return kStateOps; }

}  // namespace stepscope::internal::graph
