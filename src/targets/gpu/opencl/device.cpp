#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "targets/gpu/kernel_limits.h"
#include "targets/gpu/opencl/abilities.h"
#include "targets/gpu/opencl/queue.h"
#include "targets/gpu/pool.h"

namespace kiln::gpu::opencl {
namespace {

template <class T>
T property(cl_device_id device, cl_device_info name) {
  T value{};
  check(cl().GetDeviceInfo(device, name, sizeof(T), &value, nullptr), "clGetDeviceInfo");
  return value;
}

// Calls one of the functions that give a text, first for its length and then for the text.
template <class Get, class... Arguments>
std::string text_from(const char* call, Get get, Arguments... arguments) {
  size_t length = 0;
  check(get(arguments..., 0, nullptr, &length), call);
  std::string text(length, '\0');
  check(get(arguments..., length, text.data(), nullptr), call);
  text.erase(text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return text;
}

std::string text_property(cl_device_id device, cl_device_info name) {
  return text_from("clGetDeviceInfo", cl().GetDeviceInfo, device, name);
}

// Likewise for a list. A driver that has nothing to list answers with an error.
template <class Id, class Get, class... Arguments>
std::vector<Id> ids_from(Get get, Arguments... arguments) {
  cl_uint count = 0;
  if (get(arguments..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Id> ids(count);
  if (get(arguments..., count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

std::vector<cl_device_id> find_devices() {
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : ids_from<cl_platform_id>(cl().GetPlatformIDs)) {
    std::ranges::copy(ids_from<cl_device_id>(cl().GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL),
                      std::back_inserter(devices));
  }
  if (devices.empty()) {
    fail(
        "OpenCL has no device; install your GPU's OpenCL driver, and see that this process may "
        "open /dev/dri or /dev/kfd");
  }
  return devices;
}

// Searched for once, so that the numbers hold, and by one thread, as some drivers need.
const std::vector<cl_device_id>& all_devices() {
  static const std::vector<cl_device_id> devices = find_devices();
  return devices;
}

cl_device_fp_config f32_config(cl_device_id id) {
  return property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG);
}

// One of a vendor's own, or zeros from a driver that does not know it.
template <class T>
T optional_property(cl_device_id device, cl_device_info name) {
  T value{};
  return cl().GetDeviceInfo(device, name, sizeof(T), &value, nullptr) == CL_SUCCESS ? value : T{};
}

Properties properties_of(cl_device_id id) {
  const auto count = [&](cl_device_info name) {
    return static_cast<int>(optional_property<cl_uint>(id, name));
  };
  Properties device{
      .vendor = property<Vendor>(id, CL_DEVICE_VENDOR_ID),
      .is_gpu = (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
      .driver_version = text_property(id, CL_DRIVER_VERSION),
      .extensions = text_property(id, CL_DEVICE_EXTENSIONS),
      .compute_units = count(CL_DEVICE_MAX_COMPUTE_UNITS),
      .max_threads =
          std::min(property<cl_long>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                   property<std::array<cl_long, 8>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]),
      .local_bytes = property<cl_long>(id, CL_DEVICE_LOCAL_MEM_SIZE),
      .has_denormals = (f32_config(id) & CL_FP_DENORM) != 0};
  if (device.has("cl_intel_required_subgroup_size")) {
    std::ranges::remove_copy(
        optional_property<std::array<size_t, 8>>(id, CL_DEVICE_SUB_GROUP_SIZES_INTEL),
        std::back_inserter(device.subgroup_sizes), size_t{0});
  }
  if (device.has("cl_intel_device_attribute_query")) {
    device.eus_per_subslice = count(CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL);
    device.threads_per_eu = count(CL_DEVICE_NUM_THREADS_PER_EU_INTEL);
  }
  if (device.has("cl_amd_device_attribute_query")) {
    device.wavefront_width = count(CL_DEVICE_WAVEFRONT_WIDTH_AMD);
  }
  return device;
}

DeviceInfo describe(cl_device_id id, int number) {
  const Properties device = properties_of(id);
  return {.api = Api::OpenCl,
          .machine = abilities_of(device),
          .number = number,
          .name = text_property(id, CL_DEVICE_NAME),
          .driver = format("{}, driver {}", text_property(id, CL_DEVICE_VERSION),
                           text_property(id, CL_DRIVER_VERSION)),
          .memory_bytes = property<cl_long>(id, CL_DEVICE_GLOBAL_MEM_SIZE),
          .is_gpu = device.is_gpu,
          .is_integrated = property<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE,
          .is_amd = device.vendor == Vendor::Amd};
}

// Of "OpenCL 3.0 NEO" or "OpenCL C 1.2".
bool is_before_1_2(const std::string& version) {
  static const RE2 pattern(R"((\d+)\.(\d+))");
  std::pair number(0, 0);
  RE2::PartialMatch(version, pattern, &number.first, &number.second);
  return number < std::pair(1, 2);
}

void expect_usable(cl_device_id id) {
  const auto has = [&](cl_device_info name) { return property<cl_bool>(id, name) != CL_FALSE; };
  const auto expect_1_2 = [&](cl_device_info name) {
    const std::string version = text_property(id, name);
    if (!is_before_1_2(version)) return;
    fail(R"(its driver offers "{}", and 1.2 is needed; install a newer one)", version);
  };
  expect_1_2(CL_DEVICE_VERSION);
  if (!has(CL_DEVICE_AVAILABLE)) fail("its driver says that it is not available");
  if (!has(CL_DEVICE_COMPILER_AVAILABLE)) fail("its driver has no compiler");
  expect_1_2(CL_DEVICE_OPENCL_C_VERSION);
  if (!has(CL_DEVICE_ENDIAN_LITTLE)) fail("it is big-endian");
  if (text_property(id, CL_DEVICE_PROFILE) == "EMBEDDED_PROFILE" &&
      text_property(id, CL_DEVICE_EXTENSIONS).find("cles_khr_int64") == std::string::npos) {
    fail("it has no 64-bit integers");
  }
}

// A device that is of no use, or whose driver does not answer, keeps its place in the list.
DeviceInfo examine(cl_device_id id, int number) {
  DeviceInfo info{.api = Api::OpenCl, .number = number, .name = "a device without a name"};
  try {
    info.name = text_property(id, CL_DEVICE_NAME);
    info.is_gpu = (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    info.memory_bytes = property<cl_long>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    expect_usable(id);
    info = describe(id, number);
    info.largest_allocation = property<cl_long>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  } catch (const Error& error) {
    info.defect = error.what();
  }
  return info;
}

std::string build_options(cl_device_id id) {
  // Some drivers print warnings to the process's stderr.
  std::string options = "-cl-std=CL1.2 -w";
  if ((f32_config(id) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  return options;
}

cl_context make_context(cl_device_id id) {
  const auto platform = property<cl_platform_id>(id, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform), 0};
  return create("clCreateContext", cl().CreateContext, properties.data(), 1, &id, nullptr, nullptr);
}

std::string binary_of(const Program& program) {
  size_t size = 0;
  check(cl().GetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "clGetProgramInfo");
  std::string binary(size, '\0');
  char* place = binary.data();
  check(cl().GetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof place, &place, nullptr),
        "clGetProgramInfo");
  return binary;
}

class ClDevice final : public Device {
 public:
  explicit ClDevice(DeviceInfo info)
      : info_(std::move(info)),
        id_(all_devices()[info_.number]),
        options_(build_options(id_)),
        context_(make_context(id_)) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Memory> allocate(int64_t bytes) override {
    if (bytes > info_.memory_bytes - allocated_) pool().clear();
    // Most drivers grant any buffer, and fail only when a kernel first uses it.
    const int64_t available = info_.memory_bytes - allocated_;
    if (bytes > available) fail_to_allocate(info_, bytes, available);
    expect_one_piece(info_, "a tensor", bytes, "use smaller inputs, or another device");
    Buffer buffer(
        create("clCreateBuffer", cl().CreateBuffer, context_, CL_MEM_READ_WRITE, bytes, nullptr));
    return std::make_unique<ClMemory>(std::move(buffer), bytes, allocated_);
  }

  std::vector<std::unique_ptr<Function>> build(std::span<const KernelSource> sources, int threads,
                                               KernelCache& cache) override {
    if (info_.name.starts_with("Oclgrind")) threads = 1;  // Its compiler is not thread-safe.
    return build_each(sources, threads, [&](const KernelSource& source) {
      auto function =
          std::make_unique<ClFunction>(find_or_compile(source.text, cache), source.threads);
      expect_within(info_, source, limits_of(function->kernel.get(), source));
      return function;
    });
  }

  std::unique_ptr<Queue> make_queue() override { return opencl::make_queue(context_, id_); }

 private:
  KernelLimits limits_of(cl_kernel kernel, const KernelSource& source) const {
    const auto get = [&](cl_kernel_work_group_info name) {
      int64_t value = 0;
      check(cl().GetKernelWorkGroupInfo(kernel, id_, name, sizeof value, &value, nullptr),
            "clGetKernelWorkGroupInfo");
      return value;
    };
    const int64_t added = std::max<int64_t>(get(CL_KERNEL_LOCAL_MEM_SIZE) - source.local_bytes, 0);
    return {get(CL_KERNEL_WORK_GROUP_SIZE), info_.machine.local_bytes - added};
  }

  Program find_or_compile(const std::string& text, KernelCache& cache) const {
    const std::string key = format("{}\n{}\n{}\n{}", info_.name, info_.driver, options_, text);
    if (const std::optional<std::string> binary = cache.find(key)) {
      if (Program program = load(*binary)) return program;
    }
    Program program = compile(text);
    cache.keep(key, binary_of(program));
    return program;
  }

  Program compile(const std::string& text) const {
    const char* characters = text.c_str();
    Program program(create("clCreateProgramWithSource", cl().CreateProgramWithSource, context_, 1,
                           &characters, nullptr));
    const cl_int status = finish(program);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      fail("a kernel does not compile for {}:\n{}", info_.name,
           text_from("clGetProgramBuildInfo", cl().GetProgramBuildInfo, program.get(), id_,
                     CL_PROGRAM_BUILD_LOG));
    }
    check(status, "clBuildProgram");
    return program;
  }

  // Null if the driver refuses it, as it may after an update that kept its version number.
  Program load(const std::string& binary) const {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    Program program(
        cl().CreateProgramWithBinary(context_, 1, &id_, &size, &bytes, nullptr, nullptr));
    return program && finish(program) == CL_SUCCESS ? std::move(program) : nullptr;
  }

  cl_int finish(const Program& program) const {
    return cl().BuildProgram(program.get(), 1, &id_, options_.c_str(), nullptr, nullptr);
  }

  DeviceInfo info_;
  cl_device_id id_;
  std::string options_;
  cl_context context_;
  std::atomic<int64_t> allocated_ = 0;
};

}  // namespace

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (cl_device_id id : all_devices()) {
    devices.push_back(examine(id, static_cast<int>(devices.size())));
  }
  return devices;
}

std::unique_ptr<Device> open(const DeviceInfo& info) { return std::make_unique<ClDevice>(info); }

}  // namespace kiln::gpu::opencl
