// An OpenCL layer (OPENCL_LAYERS) that makes AMD GPUs of PoCL's devices. The first is discrete, and
// so preferred. It has the limits and faults that these variables give, and enforces those limits:
//
//   STAND_IN_0x1010=65536   The answer of clGetDeviceInfo to that query: a number, or else a text.
//   STAND_IN_KERNEL_THREADS The most threads of any kernel.
//   STAND_IN_ADDED_LOCAL    Bytes of local memory that each kernel takes beyond its own.
//   STAND_IN_SIGNAL         What its compiler raises.
//   STAND_IN_READS, _AS     Its compiler reads the first word as the second, which is no longer.
//   STAND_IN_SILENT         It never calls back.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

static const cl_icd_dispatch* below;
static cl_icd_dispatch layer;

static cl_int answer(const void* from, size_t bytes, size_t room, void* to, size_t* size) {
  if (size) *size = bytes;
  if (to && room < bytes) return CL_INVALID_VALUE;
  if (to) memcpy(to, from, bytes);
  return CL_SUCCESS;
}

static int is_first(cl_device_id device) {
  cl_platform_id platform = NULL;
  cl_device_id first = NULL;
  below->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
  below->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, NULL);
  return device == first;
}

static const char* setting(cl_device_id device, const char* name) {
  char variable[64];
  snprintf(variable, sizeof variable, "STAND_IN_%s", name);
  return is_first(device) ? getenv(variable) : NULL;
}

static cl_ulong number(cl_device_id device, const char* name, cl_ulong otherwise) {
  const char* text = setting(device, name);
  return text ? strtoull(text, NULL, 0) : otherwise;
}

static const char* override(cl_device_id device, cl_device_info query) {
  char name[16];
  snprintf(name, sizeof name, "0x%04X", query);
  if (setting(device, name)) return setting(device, name);
  switch (query) {
    case CL_DEVICE_NAME: return is_first(device) ? "First" : "Second";
    case CL_DEVICE_TYPE: return "4";
    case CL_DEVICE_VENDOR_ID: return "0x1002";
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return is_first(device) ? "0" : "1";
    default: return NULL;
  }
}

static cl_int get_device_info(cl_device_id device, cl_device_info query, size_t room, void* to,
                              size_t* size) {
  const char* text = override(device, query);
  if (!text) return below->clGetDeviceInfo(device, query, room, to, size);
  if (!*text) return CL_INVALID_VALUE;
  if (!isdigit(*text)) return answer(text, strlen(text) + 1, room, to, size);
  const cl_ulong value = strtoull(text, NULL, 0);
  size_t bytes = 0;
  below->clGetDeviceInfo(device, query, 0, NULL, &bytes);
  return answer(&value, bytes, room, to, size);
}

static cl_ulong limit(cl_device_id device, cl_device_info query) {
  cl_ulong value = 0;
  get_device_info(device, query, sizeof value, &value, NULL);
  return value;
}

static cl_device_id device_of(cl_context context) {
  cl_device_id device = NULL;
  below->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
  return device;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                            cl_int* status) {
  if (bytes <= limit(device_of(context), CL_DEVICE_MAX_MEM_ALLOC_SIZE)) {
    return below->clCreateBuffer(context, flags, bytes, host, status);
  }
  *status = CL_INVALID_BUFFER_SIZE;
  return NULL;
}

static cl_program create_program(cl_context context, cl_uint count, const char** texts,
                                 const size_t* lengths, cl_int* status) {
  const cl_device_id device = device_of(context);
  const int fault = (int)number(device, "SIGNAL", 0);
  if (fault != 0) {
    signal(fault, SIG_DFL);  // LLVM's handler would return
    raise(fault);
  }
  const char* word = setting(device, "READS");
  if (!word) return below->clCreateProgramWithSource(context, count, texts, lengths, status);
  const char* other = setting(device, "AS");
  char* text = strdup(texts[0]);
  for (char* place = text; (place = strstr(place, word));) {
    memcpy(memset(place, ' ', strlen(word)), other, strlen(other));
  }
  const cl_program program =
      below->clCreateProgramWithSource(context, 1, (const char**)&text, NULL, status);
  free(text);
  return program;
}

static cl_ulong kernel_threads(cl_device_id device) {
  return number(device, "KERNEL_THREADS", limit(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
}

static cl_ulong kernel_local(cl_kernel kernel, cl_device_id device) {
  cl_ulong own = 0;
  below->clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof own, &own, NULL);
  return own + number(device, "ADDED_LOCAL", 0);
}

static cl_int get_kernel_info(cl_kernel kernel, cl_device_id device,
                              cl_kernel_work_group_info query, size_t room, void* to,
                              size_t* size) {
  if (query != CL_KERNEL_WORK_GROUP_SIZE && query != CL_KERNEL_LOCAL_MEM_SIZE) {
    return below->clGetKernelWorkGroupInfo(kernel, device, query, room, to, size);
  }
  const cl_ulong value =
      query == CL_KERNEL_WORK_GROUP_SIZE ? kernel_threads(device) : kernel_local(kernel, device);
  return answer(&value, sizeof value, room, to, size);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                     const size_t* all, const size_t* group, cl_uint count, const cl_event* after,
                     cl_event* event) {
  cl_device_id device = NULL;
  below->clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
  if (group[0] > kernel_threads(device)) return CL_INVALID_WORK_GROUP_SIZE;
  if (kernel_local(kernel, device) > limit(device, CL_DEVICE_LOCAL_MEM_SIZE)) {
    return CL_OUT_OF_RESOURCES;
  }
  return below->clEnqueueNDRangeKernel(queue, kernel, rank, offset, all, group, count, after,
                                       event);
}

static cl_int set_callback(cl_event event, cl_int when, void (*call)(cl_event, cl_int, void*),
                           void* data) {
  return getenv("STAND_IN_SILENT") ? CL_SUCCESS
                                   : below->clSetEventCallback(event, when, call, data);
}

EXPORT cl_int clGetLayerInfo(cl_layer_info query, size_t room, void* to, size_t* size) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (query != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer(&version, sizeof version, room, to, size);
}

EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* target, cl_uint* own_count,
                          const cl_icd_dispatch** own) {
  const cl_uint known = sizeof layer / sizeof(void*);
  *own_count = count < known ? count : known;
  below = target;
  memcpy(&layer, target, *own_count * sizeof(void*));
  layer.clGetDeviceInfo = get_device_info;
  layer.clCreateBuffer = create_buffer;
  layer.clCreateProgramWithSource = create_program;
  layer.clGetKernelWorkGroupInfo = get_kernel_info;
  layer.clEnqueueNDRangeKernel = launch;
  layer.clSetEventCallback = set_callback;
  *own = &layer;
  return CL_SUCCESS;
}
