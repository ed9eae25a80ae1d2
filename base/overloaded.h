#pragma once

namespace stepscope::internal::base {

/// One visitor made of several lambdas, for std::visit.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};

template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace stepscope::internal::base
