#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <thread>

#include "api/models.h"
#include "graphkiln/c_api.h"

namespace graphkiln::test {
namespace {

// Owns a handle. It converts to the handle, and out() is the place for a function to put one.
template <class T, void (*destroy)(T*)>
struct Owned {
  Owned() = default;
  Owned(Owned&& other) noexcept : handle(std::exchange(other.handle, nullptr)) {}
  ~Owned() { destroy(handle); }
  operator T*() const { return handle; }
  T** out() { return &handle; }

  T* handle = nullptr;
};
using Options = Owned<graphkiln_options, graphkiln_options_destroy>;
using RunOptions = Owned<graphkiln_run_options, graphkiln_run_options_destroy>;
using Model = Owned<graphkiln_model, graphkiln_model_destroy>;
using Value = Owned<graphkiln_value, graphkiln_value_destroy>;
using Floats = std::vector<float>;

constexpr std::array kNames = {"a", "b"};

void ok(graphkiln_status status) { EXPECT_EQ(status, GRAPHKILN_OK) << graphkiln_last_error(); }

void fails(graphkiln_status status, graphkiln_status expected, const std::string& words) {
  EXPECT_EQ(status, expected) << words;
  EXPECT_NE(std::string(graphkiln_last_error()).find(words), std::string::npos)
      << graphkiln_last_error();
}

Options new_options() {
  Options options;
  ok(graphkiln_options_create(options.out()));
  return options;
}

Model compiled(const std::string& bytes, const graphkiln_options* options = nullptr) {
  Model model;
  ok(graphkiln_compile_bytes(bytes.data(), bytes.size(), options, model.out()));
  return model;
}

std::string subtraction() { return one_node_model("Sub", {"a", "b"}); }

Value tensor(const Floats& elements) {
  Value made;
  const int64_t size = std::ssize(elements);
  ok(graphkiln_tensor_create(GRAPHKILN_F32, &size, 1, made.out()));
  std::ranges::copy(elements, static_cast<float*>(graphkiln_tensor_mutable_data(made)));
  return made;
}

Floats floats(const graphkiln_value* tensor) {
  const auto* first = static_cast<const float*>(graphkiln_tensor_data(tensor));
  return {first, first + graphkiln_tensor_byte_count(tensor) / sizeof(float)};
}

// Feeds a = [5, 7] and b = [1, 2].
graphkiln_status subtract(const graphkiln_model* model, Value& y, decltype(graphkiln_run) run) {
  const Value a = tensor({5, 7});
  const Value b = tensor({1, 2});
  const std::array inputs = {a.handle, b.handle};
  return run(model, kNames.data(), inputs.data(), 2, y.out(), 1);
}

Value difference(const graphkiln_model* model) {
  Value y;
  ok(subtract(model, y, graphkiln_run));
  return y;
}

TEST(CApi, DescribesAModel) {
  const Options options = new_options();
  const std::array<graphkiln_dim, 1> shape = {{{.size = 2}}};
  ok(graphkiln_options_set_input_shape(options, "b", shape.data(), 1));
  const Model model = compiled(subtraction(), options);
  EXPECT_EQ(graphkiln_model_input_count(model), 2);
  EXPECT_EQ(graphkiln_model_output_count(model), 1);
  EXPECT_EQ(graphkiln_model_compile_count(model), 1);
  EXPECT_STREQ(graphkiln_port_name(graphkiln_model_output(model, 0)), "y");

  const graphkiln_port* b = graphkiln_model_input(model, 1);
  EXPECT_EQ(graphkiln_port_dtype(b), GRAPHKILN_F32);
  EXPECT_EQ(graphkiln_port_rank(b), 1);
  EXPECT_EQ(graphkiln_port_dim(b, 0).size, 2);
  EXPECT_EQ(graphkiln_port_dim(b, 0).name, nullptr);
  EXPECT_EQ(graphkiln_port_dim(b, 1).size, -1);
  EXPECT_FALSE(graphkiln_port_is_sequence(b) || graphkiln_port_is_optional(b));
  EXPECT_EQ(graphkiln_model_input(model, 2), nullptr);
}

TEST(CApi, CutsTheGraphAndNamesASize) {
  const Options options = new_options();
  const graphkiln_dim length = {.name = "length"};
  ok(graphkiln_options_add_input(options, "b"));
  ok(graphkiln_options_add_output(options, "b"));
  ok(graphkiln_options_set_input_shape(options, "b", &length, 1));
  const Model model = compiled(subtraction(), options);
  EXPECT_EQ(graphkiln_model_input_count(model), 1);
  EXPECT_STREQ(graphkiln_port_name(graphkiln_model_output(model, 0)), "b");
  EXPECT_STREQ(graphkiln_port_dim(graphkiln_model_output(model, 0), 0).name, "length");
}

TEST(CApi, EachOptionReachesTheCompiler) {
  const auto refused = [bytes = subtraction()](auto set, auto value, const char* words) {
    const Options options = new_options();
    ok(set(options, value));
    Model model;
    fails(graphkiln_compile_bytes(bytes.data(), bytes.size(), options, model.out()),
          GRAPHKILN_ERROR, words);
  };
  refused(graphkiln_options_set_target, "abacus", R"(target "abacus")");
  refused(graphkiln_options_set_device, -3, "device");
  refused(graphkiln_options_set_threads, 0, "threads");
  refused(graphkiln_options_set_memory_limit, 0, "memory_limit");
  refused(graphkiln_options_set_precision, "f3", R"(precision "f3")");
  refused(graphkiln_options_set_max_isa, "mmx", R"(instruction set "mmx")");
  refused(graphkiln_options_set_signature, "serve", "signature");
}

TEST(CApi, AResultOutlivesItsModel) {
  const Value y = difference(compiled(subtraction()));
  EXPECT_EQ(graphkiln_tensor_dtype(y), GRAPHKILN_F32);
  ASSERT_EQ(graphkiln_tensor_rank(y), 1);
  EXPECT_EQ(graphkiln_tensor_shape(y)[0], 2);
  EXPECT_EQ(floats(y), Floats({4, 5}));
}

TEST(CApi, AViewIsTheCallersMemoryAndReadOnly) {
  const float scalar = 3;
  Value view;
  ok(graphkiln_tensor_view(GRAPHKILN_F32, nullptr, 0, &scalar, view.out()));
  EXPECT_EQ(graphkiln_tensor_rank(view), 0);
  EXPECT_EQ(graphkiln_tensor_data(view), &scalar);
  EXPECT_EQ(graphkiln_tensor_mutable_data(view), nullptr);
}

TEST(CApi, RunsIntoTheCallersMemory) {
  const Model model = compiled(subtraction());
  Floats memory = {0, 0, 9};
  const int64_t size = 2;
  Value y;
  ok(graphkiln_tensor_mutable_view(GRAPHKILN_F32, &size, 1, memory.data(), y.out()));
  ok(subtract(model, y, graphkiln_run_into));
  EXPECT_EQ(memory, Floats({4, 5, 9}));

  Value too_short = tensor({1});
  fails(subtract(model, too_short, graphkiln_run_into), GRAPHKILN_ERROR, R"("y")");
  EXPECT_EQ(graphkiln_tensor_shape(too_short)[0], 1);

  Value empty_place;
  ok(subtract(model, empty_place, graphkiln_run_into));
  EXPECT_EQ(floats(empty_place), Floats({4, 5}));
}

TEST(CApi, PassesSequences) {
  const Model model = compiled(one_node_model("Identity", {"a"}, Kind::Sequence));
  EXPECT_TRUE(graphkiln_port_is_sequence(graphkiln_model_input(model, 0)));
  Value a;
  ok(graphkiln_sequence_create(std::array{tensor({1}).handle, tensor({2, 3}).handle}.data(), 2,
                               a.out()));
  Value y;
  ok(graphkiln_run(model, kNames.data(), &a.handle, 1, y.out(), 1));
  EXPECT_TRUE(graphkiln_value_is_sequence(y));
  EXPECT_EQ(graphkiln_sequence_length(y), 2);
  EXPECT_EQ(floats(graphkiln_sequence_at(y, 1)), Floats({2, 3}));
  EXPECT_EQ(graphkiln_sequence_at(y, 2), nullptr);
  EXPECT_EQ(graphkiln_tensor_rank(y), -1);

  Value nested;
  fails(graphkiln_sequence_create(&a.handle, 1, nested.out()), GRAPHKILN_MISUSE, "tensors[0]");
}

TEST(CApi, PassesMapsFromStrings) {
  const Model model = compiled(map_model());
  EXPECT_EQ(graphkiln_port_key_dtype(graphkiln_model_output(model, 0)), GRAPHKILN_STRING);
  const std::array<graphkiln_string, 2> words = {{{nullptr, 0}, {"a\0b", 3}}};
  const int64_t size = 2;
  Value keys;
  ok(graphkiln_tensor_from_strings(&size, 1, words.data(), 2, keys.out()));
  Value a;
  ok(graphkiln_map_create(keys, tensor({1, 2}), a.out()));
  Value y;
  ok(graphkiln_run(model, kNames.data(), &a.handle, 1, y.out(), 1));

  EXPECT_EQ(floats(graphkiln_map_values(y)), Floats({1, 2}));
  const graphkiln_string second = graphkiln_tensor_string(graphkiln_map_keys(y), 1);
  EXPECT_EQ(std::string_view(second.data, second.size), std::string_view("a\0b", 3));
  EXPECT_EQ(graphkiln_tensor_string(keys, 2).data, nullptr);
  EXPECT_EQ(graphkiln_tensor_data(keys), nullptr);
  EXPECT_EQ(graphkiln_tensor_mutable_data(keys), nullptr);
  EXPECT_EQ(graphkiln_map_keys(keys), nullptr);
  EXPECT_EQ(graphkiln_sequence_length(y), 0);
  Value bad;
  fails(graphkiln_map_create(keys, tensor({1}), bad.out()), GRAPHKILN_ERROR,
        "a number for each key");
}

TEST(CApi, AnAbsentOptionalIsNull) {
  const Model model = compiled(one_node_model("Identity", {"a"}, Kind::Optional));
  EXPECT_TRUE(graphkiln_port_is_optional(graphkiln_model_input(model, 0)));
  const Value absent;
  const Value present = tensor({8});
  Value y;
  ok(graphkiln_run(model, kNames.data(), &absent.handle, 1, y.out(), 1));
  EXPECT_EQ(y.handle, nullptr);
  ok(graphkiln_run(model, kNames.data(), &present.handle, 1, y.out(), 1));
  EXPECT_EQ(floats(y), Floats({8}));
}

TEST(CApi, SavesAndLoads) {
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".kiln";
  ok(graphkiln_save(compiled(subtraction()), path.c_str()));
  const Options options = new_options();
  ok(graphkiln_options_set_threads(options, 1));
  Model from_file;
  ok(graphkiln_load(path.c_str(), options, from_file.out()));
  EXPECT_EQ(floats(difference(from_file)), Floats({4, 5}));

  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  Model from_bytes;
  ok(graphkiln_load_bytes(bytes.data(), bytes.size(), nullptr, from_bytes.out()));
  EXPECT_EQ(floats(difference(from_bytes)), Floats({4, 5}));
  EXPECT_STREQ(graphkiln_model_precision(from_bytes), "f32");

  Model refused;
  ok(graphkiln_options_set_target(options, "abacus"));
  fails(graphkiln_load(path.c_str(), options, refused.out()), GRAPHKILN_ERROR, "abacus");
  ok(graphkiln_options_set_precision(options, "f16"));
  fails(graphkiln_load(path.c_str(), options, refused.out()), GRAPHKILN_MISUSE, "precision");
  std::remove(path.c_str());
}

TEST(CApi, AFailureLeavesNullHandlesAndAUsableModel) {
  const Model model = compiled(subtraction());
  graphkiln_model* other = model;
  fails(graphkiln_compile("absent.onnx", nullptr, &other), GRAPHKILN_ERROR, "absent.onnx");
  EXPECT_EQ(other, nullptr);

  const Value a = tensor({1});
  graphkiln_value* y = a;
  fails(graphkiln_run(model, kNames.data(), &a.handle, 1, &y, 1), GRAPHKILN_ERROR, R"(input "b")");
  EXPECT_EQ(y, nullptr);
  EXPECT_EQ(floats(difference(model)), Floats({4, 5}));
}

TEST(CApi, ReportsMisuse) {
  Model model;
  Value value;
  fails(graphkiln_compile(nullptr, nullptr, model.out()), GRAPHKILN_MISUSE,
        "graphkiln_compile: `path` is NULL");
  fails(graphkiln_compile_bytes(nullptr, 1, nullptr, model.out()), GRAPHKILN_MISUSE, "`bytes`");
  fails(graphkiln_options_create(nullptr), GRAPHKILN_MISUSE, "new handle");
  fails(graphkiln_options_set_threads(nullptr, 1), GRAPHKILN_MISUSE, "`options`");
  fails(graphkiln_tensor_create(256, nullptr, 0, value.out()), GRAPHKILN_MISUSE, "256");
  fails(subtract(nullptr, value, graphkiln_run), GRAPHKILN_MISUSE, "`model`");
  fails(graphkiln_run(compiled(subtraction()), nullptr, nullptr, 0, nullptr, 0), GRAPHKILN_MISUSE,
        "`output_count` must be 1");
  EXPECT_EQ(graphkiln_port_dim(graphkiln_model_input(nullptr, 0), 0).size, -1);
  EXPECT_EQ(graphkiln_tensor_data(nullptr), nullptr);
}

TEST(CApi, StopsAnEndlessLoopAndThenWorks) {
  const Model model = compiled(waiting_model());
  Value y;
  const auto run = [&](const graphkiln_run_options* options, float first) {
    const Value a = tensor({first});
    const Value b = tensor({2});
    const std::array inputs = {a.handle, b.handle};
    return graphkiln_run_with(model, options, kNames.data(), inputs.data(), 2, y.out(), 1);
  };
  RunOptions options;
  ok(graphkiln_run_options_create(options.out()));
  ok(graphkiln_run_options_set_timeout(options, 0.01));
  fails(run(options, 3), GRAPHKILN_ERROR, "timeout of 0.01 s");

  int asked = 0;
  const auto at_second_asking = [](void* count) { return ++*static_cast<int*>(count) == 2; };
  ok(graphkiln_run_options_set_timeout(options, 60));
  ok(graphkiln_run_options_set_should_stop(options, at_second_asking, &asked));
  fails(run(options, 3), GRAPHKILN_ERROR, "stopped by its caller");
  EXPECT_EQ(asked, 2);

  ok(run(nullptr, 1));
  EXPECT_EQ(floats(y), Floats{1});
}

TEST(CApi, EachThreadHasItsOwnLastError) {
  EXPECT_EQ(graphkiln_save(nullptr, "x"), GRAPHKILN_MISUSE);
  std::thread([] {
    EXPECT_STREQ(graphkiln_last_error(), "");
    EXPECT_EQ(graphkiln_options_create(nullptr), GRAPHKILN_MISUSE);
  }).join();
  EXPECT_STREQ(graphkiln_last_error(), "graphkiln_save: `model` is NULL");
}

TEST(CApi, ASessionKeepsItsState) {
  Owned<graphkiln_session, graphkiln_session_destroy> session;
  const char* output = "y";
  ok(graphkiln_session_create(compiled(appending_model()), &output, kNames.data(), 1,
                              session.out()));
  const Value a = tensor({1});
  const Value b = tensor({2, 3});
  const std::array inputs{a.handle, b.handle};
  Value y;
  ok(graphkiln_session_run(session, nullptr, kNames.data(), inputs.data(), 2, y.out(), 1));
  ok(graphkiln_session_run(session, nullptr, &kNames[1], &inputs[1], 1, y.out(), 1));
  EXPECT_EQ(y.handle, nullptr);

  std::array<graphkiln_value*, 2> state{};
  fails(graphkiln_session_state(session, state.data(), 1), GRAPHKILN_MISUSE,
        "`input_count` must be 2");
  ok(graphkiln_session_state(session, state.data(), 2));
  const auto* elements = static_cast<const float*>(graphkiln_tensor_data(state[0]));
  EXPECT_EQ(Floats(elements, elements + graphkiln_tensor_shape(state[0])[0]),
            (Floats{1, 2, 3, 2, 3}));
  EXPECT_EQ(state[1], nullptr);
  graphkiln_value_destroy(state[0]);

  ok(graphkiln_session_reset(session));
  fails(graphkiln_session_run(session, nullptr, &kNames[1], &inputs[1], 1, y.out(), 1),
        GRAPHKILN_ERROR, "first run must give");
  fails(graphkiln_session_reset(nullptr), GRAPHKILN_MISUSE, "`session` is NULL");
}

}  // namespace
}  // namespace graphkiln::test
