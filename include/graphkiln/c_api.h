#pragma once

// graphkiln's C API, for C99 and later. Later releases only add to it.
//
// A function that can fail returns a status, and on failure sets the handles that it would have
// made to NULL. The others answer a NULL handle, or an index out of range, with 0 or NULL, or with
// -1 for a type, a rank or a size. What they return is valid while the handle lives.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "graphkiln/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct graphkiln_options graphkiln_options;
typedef struct graphkiln_run_options graphkiln_run_options;
typedef struct graphkiln_model graphkiln_model;      // any number of threads may use one at once
typedef struct graphkiln_session graphkiln_session;  // serves one thread at a time
typedef struct graphkiln_port graphkiln_port;        // an input or output, owned by its model
typedef struct graphkiln_value graphkiln_value;      // a tensor, a sequence of tensors, or a map

typedef int32_t graphkiln_status;
enum {
  GRAPHKILN_OK = 0,
  GRAPHKILN_ERROR = 1,   // a bad model, file, input or option, no memory left, or a stopped run
  GRAPHKILN_MISUSE = 2,  // the call itself is wrong: a NULL pointer, or the wrong count or handle
};

// A bool is one byte, 0 or 1. An element of under 8 bits takes the low bits of a byte of its own.
typedef int32_t graphkiln_dtype;
enum {
  GRAPHKILN_BOOL,
  GRAPHKILN_I8,
  GRAPHKILN_I16,
  GRAPHKILN_I32,
  GRAPHKILN_I64,
  GRAPHKILN_U8,
  GRAPHKILN_U16,
  GRAPHKILN_U32,
  GRAPHKILN_U64,
  GRAPHKILN_F16,
  GRAPHKILN_BF16,
  GRAPHKILN_F32,
  GRAPHKILN_F64,
  GRAPHKILN_F8E4M3FN,
  GRAPHKILN_F8E4M3FNUZ,
  GRAPHKILN_F8E5M2,
  GRAPHKILN_F8E5M2FNUZ,
  GRAPHKILN_F8E8M0,
  GRAPHKILN_F6E2M3,
  GRAPHKILN_F6E3M2,
  GRAPHKILN_F4E2M1,
  GRAPHKILN_I4,
  GRAPHKILN_U4,
  GRAPHKILN_I2,
  GRAPHKILN_U2,
  GRAPHKILN_STRING,
};

// A size in a model's shape. If it varies between runs it has a name, and `size` means nothing.
typedef struct graphkiln_dim {
  int64_t size;
  const char* name;
} graphkiln_dim;

// Any bytes, with no zero after them.
typedef struct graphkiln_string {
  const char* data;
  size_t size;
} graphkiln_string;

GRAPHKILN_API const char* graphkiln_version(void);

// The message of this thread's latest failure, valid until its next; "" if it has had none.
GRAPHKILN_API const char* graphkiln_last_error(void);

// Options. The setters copy their arguments; the values are checked when a model is made.

GRAPHKILN_API graphkiln_status graphkiln_options_create(graphkiln_options** options);
GRAPHKILN_API void graphkiln_options_destroy(graphkiln_options* options);

// These serve both compiling and loading.
GRAPHKILN_API graphkiln_status graphkiln_options_set_target(graphkiln_options* options,
                                                            const char* target);
GRAPHKILN_API graphkiln_status graphkiln_options_set_device(graphkiln_options* options, int device);
GRAPHKILN_API graphkiln_status graphkiln_options_set_threads(graphkiln_options* options,
                                                             int threads);
GRAPHKILN_API graphkiln_status graphkiln_options_set_memory_limit(graphkiln_options* options,
                                                                  int64_t bytes);

// These are part of a saved model, so loading refuses them.
GRAPHKILN_API graphkiln_status graphkiln_options_set_precision(graphkiln_options* options,
                                                               const char* precision);
GRAPHKILN_API graphkiln_status graphkiln_options_set_max_isa(graphkiln_options* options,
                                                             const char* max_isa);
GRAPHKILN_API graphkiln_status graphkiln_options_set_signature(graphkiln_options* options,
                                                               const char* signature);
GRAPHKILN_API graphkiln_status graphkiln_options_set_input_shape(graphkiln_options* options,
                                                                 const char* input,
                                                                 const graphkiln_dim* shape,
                                                                 size_t rank);
// Each adds the name of a tensor at which to cut the graph.
GRAPHKILN_API graphkiln_status graphkiln_options_add_input(graphkiln_options* options,
                                                           const char* name);
GRAPHKILN_API graphkiln_status graphkiln_options_add_output(graphkiln_options* options,
                                                            const char* name);

// Models. `options` may be NULL. A model keeps no hold on them, nor on the file or the bytes.

GRAPHKILN_API graphkiln_status graphkiln_compile(const char* path, const graphkiln_options* options,
                                                 graphkiln_model** model);
GRAPHKILN_API graphkiln_status graphkiln_compile_bytes(const void* bytes, size_t size,
                                                       const graphkiln_options* options,
                                                       graphkiln_model** model);

// A saved model holds machine code, so load only what you would trust as a program.
GRAPHKILN_API graphkiln_status graphkiln_save(const graphkiln_model* model, const char* path);
GRAPHKILN_API graphkiln_status graphkiln_load(const char* path, const graphkiln_options* options,
                                              graphkiln_model** model);
GRAPHKILN_API graphkiln_status graphkiln_load_bytes(const void* bytes, size_t size,
                                                    const graphkiln_options* options,
                                                    graphkiln_model** model);

GRAPHKILN_API void graphkiln_model_destroy(graphkiln_model* model);

GRAPHKILN_API size_t graphkiln_model_input_count(const graphkiln_model* model);
GRAPHKILN_API size_t graphkiln_model_output_count(const graphkiln_model* model);
GRAPHKILN_API const graphkiln_port* graphkiln_model_input(const graphkiln_model* model,
                                                          size_t index);
GRAPHKILN_API const graphkiln_port* graphkiln_model_output(const graphkiln_model* model,
                                                           size_t index);
GRAPHKILN_API int64_t graphkiln_model_compile_count(const graphkiln_model* model);
// What it really computes in: "f32", "bf16", "f16" or "i16". The text is never freed.
GRAPHKILN_API const char* graphkiln_model_precision(const graphkiln_model* model);

// Ports. A type or a rank that only a run can tell is -1. A sequence has those of its tensors, and
// a map those of its values.

GRAPHKILN_API const char* graphkiln_port_name(const graphkiln_port* port);
GRAPHKILN_API graphkiln_dtype graphkiln_port_dtype(const graphkiln_port* port);
GRAPHKILN_API graphkiln_dtype graphkiln_port_key_dtype(const graphkiln_port* port);  // -1: no map
GRAPHKILN_API int64_t graphkiln_port_rank(const graphkiln_port* port);
GRAPHKILN_API graphkiln_dim graphkiln_port_dim(const graphkiln_port* port, size_t axis);
GRAPHKILN_API bool graphkiln_port_is_sequence(const graphkiln_port* port);
GRAPHKILN_API bool graphkiln_port_is_optional(const graphkiln_port* port);

// An integer stands for (integer - zero_point) * scale. Both are 0 unless the model declares them.
typedef struct graphkiln_quantization {
  double scale;
  int64_t zero_point;
} graphkiln_quantization;

GRAPHKILN_API graphkiln_quantization graphkiln_port_quantization(const graphkiln_port* port);

// Values. A tensor is dense and row-major. An absent optional is NULL.

// A new tensor, filled with zeros.
GRAPHKILN_API graphkiln_status graphkiln_tensor_create(graphkiln_dtype dtype, const int64_t* shape,
                                                       size_t rank, graphkiln_value** tensor);
// Tensors over the caller's memory, which must be aligned to the element type and outlive them.
GRAPHKILN_API graphkiln_status graphkiln_tensor_view(graphkiln_dtype dtype, const int64_t* shape,
                                                     size_t rank, const void* data,
                                                     graphkiln_value** tensor);
GRAPHKILN_API graphkiln_status graphkiln_tensor_mutable_view(graphkiln_dtype dtype,
                                                             const int64_t* shape, size_t rank,
                                                             void* data, graphkiln_value** tensor);
// A read-only tensor with copies of `count` strings, which are as many as the shape has elements.
GRAPHKILN_API graphkiln_status graphkiln_tensor_from_strings(const int64_t* shape, size_t rank,
                                                             const graphkiln_string* strings,
                                                             size_t count,
                                                             graphkiln_value** tensor);
// The sequence shares the tensors' elements, and may outlive their handles.
GRAPHKILN_API graphkiln_status graphkiln_sequence_create(graphkiln_value* const* tensors,
                                                         size_t count, graphkiln_value** sequence);
// Likewise. `keys` is a vector of strings or of I64, and `values` has a number for each. If
// `values` is a matrix, each row is a map: so a classifier's ZipMap gives the probabilities of its
// classes.
GRAPHKILN_API graphkiln_status graphkiln_map_create(const graphkiln_value* keys,
                                                    const graphkiln_value* values,
                                                    graphkiln_value** map);
GRAPHKILN_API void graphkiln_value_destroy(graphkiln_value* value);

GRAPHKILN_API bool graphkiln_value_is_sequence(const graphkiln_value* value);
GRAPHKILN_API size_t graphkiln_sequence_length(const graphkiln_value* sequence);
GRAPHKILN_API const graphkiln_value* graphkiln_sequence_at(const graphkiln_value* sequence,
                                                           size_t index);

// These are NULL for a value that is no map.
GRAPHKILN_API const graphkiln_value* graphkiln_map_keys(const graphkiln_value* map);
GRAPHKILN_API const graphkiln_value* graphkiln_map_values(const graphkiln_value* map);

// These answer a sequence or a map as they do NULL.
GRAPHKILN_API graphkiln_dtype graphkiln_tensor_dtype(const graphkiln_value* tensor);
GRAPHKILN_API int64_t graphkiln_tensor_rank(const graphkiln_value* tensor);
GRAPHKILN_API const int64_t* graphkiln_tensor_shape(const graphkiln_value* tensor);
// Of a tensor of strings, in row-major order.
GRAPHKILN_API graphkiln_string graphkiln_tensor_string(const graphkiln_value* tensor, size_t index);
// Of a tensor of numbers.
GRAPHKILN_API size_t graphkiln_tensor_byte_count(const graphkiln_value* tensor);
GRAPHKILN_API const void* graphkiln_tensor_data(const graphkiln_value* tensor);
GRAPHKILN_API void* graphkiln_tensor_mutable_data(graphkiln_value* tensor);  // NULL if read-only

// Running. `inputs[i]`, which is only read, feeds the input `names[i]`. `outputs` has a place for
// each of the model's outputs, in their order.

// Fills `outputs` with new values, for the caller to destroy.
GRAPHKILN_API graphkiln_status graphkiln_run(const graphkiln_model* model, const char* const* names,
                                             graphkiln_value* const* inputs, size_t input_count,
                                             graphkiln_value** outputs, size_t output_count);

// Writes each output into the tensor in its place, which must be writable, have its type and shape,
// and overlap no other tensor of the run. A place that holds NULL gets a new value, as in
// graphkiln_run(). A failure changes no handle, but may change the tensors' elements.
GRAPHKILN_API graphkiln_status graphkiln_run_into(const graphkiln_model* model,
                                                  const char* const* names,
                                                  graphkiln_value* const* inputs,
                                                  size_t input_count, graphkiln_value** outputs,
                                                  size_t output_count);

// When a run is to end early, with GRAPHKILN_ERROR. It does so between its steps.
GRAPHKILN_API graphkiln_status graphkiln_run_options_create(graphkiln_run_options** options);
GRAPHKILN_API void graphkiln_run_options_destroy(graphkiln_run_options* options);
GRAPHKILN_API graphkiln_status graphkiln_run_options_set_timeout(graphkiln_run_options* options,
                                                                 double seconds);
// `should_stop(context)` is asked on the run's thread, at most ten times a second.
GRAPHKILN_API graphkiln_status graphkiln_run_options_set_should_stop(graphkiln_run_options* options,
                                                                     bool (*should_stop)(void*),
                                                                     void* context);

// As graphkiln_run_into(). `options` may be NULL.
GRAPHKILN_API graphkiln_status graphkiln_run_with(const graphkiln_model* model,
                                                  const graphkiln_run_options* options,
                                                  const char* const* names,
                                                  graphkiln_value* const* inputs,
                                                  size_t input_count, graphkiln_value** outputs,
                                                  size_t output_count);

// Sessions. The output `outputs[i]` stays in the session, and is the input `inputs[i]` of its next
// run. A session may outlive its model's handle.
GRAPHKILN_API graphkiln_status graphkiln_session_create(const graphkiln_model* model,
                                                        const char* const* outputs,
                                                        const char* const* inputs, size_t count,
                                                        graphkiln_session** session);
GRAPHKILN_API void graphkiln_session_destroy(graphkiln_session* session);

// As graphkiln_run(), but the places of the outputs that stay are set to NULL. An input that is
// state replaces that, and the first run must give them all. `options` may be NULL.
GRAPHKILN_API graphkiln_status graphkiln_session_run(graphkiln_session* session,
                                                     const graphkiln_run_options* options,
                                                     const char* const* names,
                                                     graphkiln_value* const* inputs,
                                                     size_t input_count, graphkiln_value** outputs,
                                                     size_t output_count);

// Fills `state` with copies, for the caller to destroy. It has a place for each of the model's
// inputs, in their order, and those that have no state are set to NULL.
GRAPHKILN_API graphkiln_status graphkiln_session_state(const graphkiln_session* session,
                                                       graphkiln_value** state, size_t input_count);
GRAPHKILN_API graphkiln_status graphkiln_session_reset(graphkiln_session* session);

#ifdef __cplusplus
}
#endif
