// Runs a model on graphkiln through ONNX Runtime's API alone, and prints its first output for an
// input whose elements are all 0.5.
//
//     provider libgraphkiln_provider.so examples/shapes.onnx

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace {

Ort::Session open_session(Ort::Env& env, const char* library, const char* model) {
  env.RegisterExecutionProviderLibrary("graphkiln", library);
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [](Ort::ConstEpDevice device) {
    return std::string_view(device.EpName()) != "GraphkilnExecutionProvider";
  });

  Ort::SessionOptions options;
  const std::unordered_map<std::string, std::string> settings = {{"precision", "f32"}};
  options.AppendExecutionProvider_V2(env, devices, settings);
  // Its idle threads would take the cores from graphkiln's.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  // Without this, ONNX Runtime runs the nodes that graphkiln leaves.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  return {env, model, options};
}

Ort::Value grey_input(const Ort::Session& session) {
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, 1);  // the sizes that vary
  Ort::Value input = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(),
                                                     shape.data(), shape.size());
  std::fill_n(input.GetTensorMutableData<float>(),
              input.GetTensorTypeAndShapeInfo().GetElementCount(), 0.5F);
  return input;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: provider LIBRARY MODEL\n";
    return 2;
  }
  Ort::Env env;
  Ort::Session session = open_session(env, argv[1], argv[2]);

  const std::string input_name = session.GetInputNames().at(0);
  const std::string output_name = session.GetOutputNames().at(0);
  const char* names[] = {input_name.c_str(), output_name.c_str()};
  const Ort::Value input = grey_input(session);
  Ort::Value output{nullptr};
  session.Run(Ort::RunOptions(), &names[0], &input, 1, &names[1], &output, 1);

  const size_t count = output.GetTensorTypeAndShapeInfo().GetElementCount();
  for (const float element : std::span(output.GetTensorData<float>(), count))
    std::cout << element << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
