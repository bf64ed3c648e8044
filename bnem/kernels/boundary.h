// The boundary between Python and the kernels. `KERNEL(name)` exports a function, whose parameters may be:
//
//   Array<T>, Array<T, Axes>   a C-contiguous array of exactly that type, which is writable unless T is const
//   Array<const uint8_t>       also a string, as UTF-8. One of ASCII is not copied.
//   Array<Vector>              an array of doubles, taken a vector at a time
//   an integer, double, bool   a number
//   a struct                   a NamedTuple with the same fields in the same order, each any of these
//   Optional<any of these>     that, or None
//
// It returns nothing, an integer, a double or a bool. An argument that does not fit raises TypeError.
#pragma once

#include "array.h"

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif

#define KERNEL(name) KERNEL_NAMED(name, name)

// For an instance of a template: KERNEL_NAMED(sum_vectors, sum<Vector>).
#define KERNEL_NAMED(name, ...)                                     \
  EXPORTED python::Object *bnem_##name(python::Object *arguments) { \
    return python::call(#name, __VA_ARGS__, arguments);             \
  }

template <class T> struct Optional {
  T value;
  bool given;
};

// The few parts of Python's stable ABI that are needed. They are declared here and found at run time, so that the
// build needs no Python headers, and one library serves every version of Python.
namespace python {

struct Object;

// Py_buffer
struct Buffer {
  void *data;
  Object *owner;
  intptr_t bytes, item_bytes;
  int read_only, axes;
  const char *format;
  intptr_t *shape, *strides, *suboffsets;
  void *internal;
};

// Reads the arguments of one call, and holds their buffers until it has ended.
class Call {
 public:
  explicit Call(const char *kernel) : kernel(kernel) {}
  ~Call();

  bool failed = false;

  // Reads a tuple into some variables.
  void read_tuple(Object *tuple, auto &...fields) {
    if (!enter_tuple(tuple, sizeof...(fields))) return;
    (read(next_item(tuple), fields), ...);
    depth--;
  }

  // Runs a function without the GIL, and gives its result to Python.
  Object *run(auto function) {
    using Result = decltype(function());
    void *thread = release_gil();
    if constexpr (__is_void(Result)) {
      function();
      acquire_gil(thread);
      return none();
    } else {
      Result result = function();
      acquire_gil(thread);
      if constexpr (__is_same(Result, bool)) return from_bool(result);
      else if constexpr (__is_integral(Result)) return from_integer(result);
      else return from_double(result);
    }
  }

 private:
  static constexpr int MOST_ARRAYS = 128, MOST_DEPTH = 8;

  const char *kernel;
  Buffer buffers[MOST_ARRAYS];
  int held = 0;
  int path[MOST_DEPTH];  // the place of the item being read, in each tuple that encloses it
  int depth = 0;

  template <class T> void read(Object *object, T &value) {
    if (failed) return;
    if constexpr (__is_same(T, bool)) value = to_bool(object);
    else if constexpr (__is_integral(T)) value = static_cast<T>(to_integer(object));
    else if constexpr (__is_floating_point(T)) value = to_double(object);
    else {
      auto &[... fields] = value;
      read_tuple(object, fields...);
    }
  }

  template <class T> void read(Object *object, Optional<T> &optional) {
    optional.given = !is_none(object);
    if (optional.given) read(object, optional.value);
  }

  template <class T, int Axes> void read(Object *object, Array<T, Axes> &array) {
    constexpr bool is_vector = !__is_arithmetic(T);
    static_assert(!is_vector || Axes == 1, "an array of vectors is flat");
    constexpr Kind kind = is_vector || __is_floating_point(T) ? FLOAT
                          : __is_same(const T, const bool)    ? BOOL
                          : __is_signed(T)                    ? INT
                                                              : UINT;
    const Buffer *buffer = to_buffer(object, kind, is_vector ? sizeof(double) : sizeof(T), Axes, !__is_const(T));
    if (!buffer) return;
    array.data = static_cast<T *>(buffer->data);
    if constexpr (Axes == 1) array.shape[0] = buffer->bytes / sizeof(T);
    else
      for (int axis = 0; axis < Axes; axis++) array.shape[axis] = buffer->shape[axis];
  }

  enum Kind { FLOAT, INT, UINT, BOOL };

  bool enter_tuple(Object *tuple, int length);
  Object *next_item(Object *tuple);
  const Buffer *to_buffer(Object *object, Kind kind, int item_bytes, int axes, bool writable);
  int64_t to_integer(Object *object);
  double to_double(Object *object);
  bool to_bool(Object *object);
  void fail(const char *wanted);

  static bool is_none(Object *object);
  static Object *none();
  static Object *from_bool(bool value);
  static Object *from_integer(int64_t value);
  static Object *from_double(double value);
  static void *release_gil();
  static void acquire_gil(void *thread);
};

template <class T> using Plain = __remove_cvref(T);

template <class Result, class... Parameters>
Object *call(const char *name, Result (*kernel)(Parameters...), Object *arguments) {
  return [&](Plain<Parameters>... values) {
    Call call(name);
    call.read_tuple(arguments, values...);
    return call.failed ? nullptr : call.run([&] { return kernel(values...); });
  }(Plain<Parameters>{}...);
}

}  // namespace python
