#include "targets/cpu/code/jit.h"

#include <gtest/gtest.h>

#include <cmath>

namespace kiln::cpu {
namespace {

using Body = std::function<Val(Code& code, Val x, Val y)>;

int add(Jit& jit, const Body& body) {
  Code code;
  const Val x = code.load(DType::F32, code.argument(0), {4});
  const Val y = code.load(DType::F32, code.argument(1), {4});
  const Val result = body(code, x, y);
  code.store(code.argument(2), result, {result.lanes()});
  return jit.add(code);
}

Val branch(Code& code, Val x, Val y, bool is_taken_first) {
  const Var result(x);
  const std::function<void()> assign = [&] { result.set(y); };
  const std::function<void()> skip = [] {};
  code.when(code.begin() < 1, is_taken_first ? assign : skip, is_taken_first ? skip : assign);
  return result.get();
}

Val failing(Code& code, Val x, int status) {
  code.fail_if(code.begin() < 1, status);
  return x;
}

// Neighbours differ in one detail.
TEST(Jit, SharesCodeOnlyBetweenEqualFunctions) {
  const std::vector<Body> bodies = {
      [](Code&, Val x, Val y) { return x + y; },
      [](Code&, Val x, Val y) { return x - y; },
      [](Code&, Val x, Val y) { return y - x; },
      [](Code&, Val x, Val) { return x * 0.0; },
      [](Code&, Val x, Val) { return x * -0.0; },
      [](Code&, Val x, Val) { return x * 3.0; },
      [](Code&, Val x, Val) { return x * std::nextafter(3.0F, 4.0F); },
      [](Code&, Val x, Val) { return lane(x, 0) * 3.0; },
      [](Code&, Val x, Val) { return lane(x, 0) * 5.0; },
      [](Code&, Val x, Val) { return lane(x, 1) * 5.0; },
      [](Code&, Val x, Val y) { return x < y; },
      [](Code&, Val x, Val y) { return x <= y; },
      [](Code& code, Val x, Val y) { return (x < y) ^ code.mask({4, 1}); },
      [](Code& code, Val x, Val y) { return (x < y) ^ code.mask({4, 2}); },
      [](Code&, Val x, Val) { return part(x, 0, 2); },
      [](Code&, Val x, Val) { return part(x, 1, 2); },
      [](Code&, Val x, Val) { return floor(x); },
      [](Code&, Val x, Val) { return ceil(x); },
      [](Code&, Val x, Val) { return call_libm("sin", x); },
      [](Code&, Val x, Val) { return call_libm("cos", x); },
      [](Code&, Val x, Val) { return convert(x, DType::I16); },
      [](Code&, Val x, Val) { return convert(x, DType::I32); },
      [](Code& code, Val, Val) { return code.stack(64); },
      [](Code& code, Val, Val) { return code.stack(128); },
      [](Code& code, Val, Val) { return code.begin(); },
      [](Code& code, Val, Val) { return code.end(); },
      [](Code& code, Val x, Val y) { return branch(code, x, y, true); },
      [](Code& code, Val x, Val y) { return branch(code, x, y, false); },
      [](Code& code, Val x, Val) { return failing(code, x, 1); },
      [](Code& code, Val x, Val) { return failing(code, x, 2); },
  };
  Jit jit(host_machine());
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < bodies.size(); ++i) EXPECT_EQ(add(jit, bodies[i]), i);
  }
}

TEST(Jit, SharesNoCodeBetweenProcessors) {
  const auto name_on = [](const Machine& machine) {
    Jit jit(machine);
    return jit.symbol_name(add(jit, [](Code&, Val x, Val y) { return x + y; }));
  };
  const std::string name = name_on({"x86_64", "znver3", "+fma"});
  EXPECT_EQ(name_on({"x86_64", "znver3", "+fma"}), name);
  EXPECT_NE(name_on({"x86_64", "znver3", "-fma"}), name);
  EXPECT_NE(name_on({"x86_64", "znver4", "+fma"}), name);
}

}  // namespace
}  // namespace kiln::cpu
