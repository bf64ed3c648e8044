// The part of the boundary that calls Python. See boundary.h.
#include "boundary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void out_of_bounds(Index index, Index size) {
  fprintf(stderr, "bnem: a kernel's index is %lld, but must be from 0 to %lld.\n", (long long)index, size - 1LL);
  abort();
}

namespace python {
namespace {

constexpr int PyBUF_WRITABLE = 0x1, PyBUF_FORMAT = 0x4, PyBUF_C_CONTIGUOUS = 0x38;

int (*PyObject_GetBuffer)(Object *, Buffer *, int);
void (*PyBuffer_Release)(Buffer *);
char *(*PyUnicode_AsUTF8AndSize)(Object *, intptr_t *);
intptr_t (*PyTuple_Size)(Object *);
Object *(*PyTuple_GetItem)(Object *, intptr_t);
long long (*PyLong_AsLongLong)(Object *);
double (*PyFloat_AsDouble)(Object *);
int (*PyObject_IsTrue)(Object *);
int (*Py_IsNone)(Object *);
Object *(*Py_BuildValue)(const char *, ...);
Object *(*PyBool_FromLong)(long);
Object *(*PyErr_Occurred)();
void (*PyErr_Clear)();
void (*PyErr_SetString)(Object *, const char *);
void *(*PyEval_SaveThread)();
void (*PyEval_RestoreThread)(void *);
Object **PyExc_TypeError;

}  // namespace

EXPORTED void connect_to_python(void *(*address_of)(const char *)) {
#define FIND(name) name = reinterpret_cast<decltype(name)>(address_of(#name))
  FIND(PyObject_GetBuffer);
  FIND(PyBuffer_Release);
  FIND(PyUnicode_AsUTF8AndSize);
  FIND(PyTuple_Size);
  FIND(PyTuple_GetItem);
  FIND(PyLong_AsLongLong);
  FIND(PyFloat_AsDouble);
  FIND(PyObject_IsTrue);
  FIND(Py_IsNone);
  FIND(Py_BuildValue);
  FIND(PyBool_FromLong);
  FIND(PyErr_Occurred);
  FIND(PyErr_Clear);
  FIND(PyErr_SetString);
  FIND(PyEval_SaveThread);
  FIND(PyEval_RestoreThread);
  FIND(PyExc_TypeError);
}

Call::~Call() {
  while (held) PyBuffer_Release(&buffers[--held]);
}

// Raises TypeError, saying which argument is at fault and what it must be.
void Call::fail(const char *wanted) {
  char place[100] = "arguments", message[400];
  for (int level = 0, end = 0; level < depth; level++)
    end += snprintf(place + end, sizeof place - end, level ? "[%d]" : "arguments[%d]", path[level]);
  snprintf(message, sizeof message, "kernels.%s: %s must be %s", kernel, place, wanted);
  PyErr_SetString(*PyExc_TypeError, message);
  failed = true;
}

bool Call::enter_tuple(Object *tuple, int length) {
  if (PyTuple_Size(tuple) != length || depth == MOST_DEPTH) {
    char wanted[40];
    snprintf(wanted, sizeof wanted, "a tuple of %d", length);
    fail(wanted);
    return false;
  }
  path[depth++] = -1;
  return true;
}

Object *Call::next_item(Object *tuple) { return PyTuple_GetItem(tuple, ++path[depth - 1]); }

const Buffer *Call::to_buffer(Object *object, Kind kind, int item_bytes, int axes, bool writable) {
  static constexpr const char *NAMES[] = {"float", "int", "uint", "bool"};
  static constexpr const char *FORMATS[] = {"fd", "bhilq", "BHILQ", "?"};  // as in Python's `struct`
  if (failed) return nullptr;
  int flags = PyBUF_FORMAT | PyBUF_C_CONTIGUOUS | (writable ? PyBUF_WRITABLE : 0);
  if (held < MOST_ARRAYS && PyObject_GetBuffer(object, &buffers[held], flags) == 0) {
    const Buffer &buffer = buffers[held++];
    char format = buffer.format[strspn(buffer.format, "@=<")];
    if (strchr(FORMATS[kind], format) && buffer.item_bytes == item_bytes && (axes == 1 || buffer.axes == axes))
      return &buffer;
  } else if (held < MOST_ARRAYS && kind == UINT && item_bytes == 1 && axes == 1 && !writable) {
    PyErr_Clear();
    Buffer &text = buffers[held++] = {};  // with no owner, since the arguments hold the string
    if ((text.data = PyUnicode_AsUTF8AndSize(object, &text.bytes))) return &text;
  }
  char wanted[100];
  int end = snprintf(wanted, sizeof wanted, "a %sC-contiguous array of %s", writable ? "writable " : "", NAMES[kind]);
  if (kind != BOOL) end += snprintf(wanted + end, sizeof wanted - end, "%d", 8 * item_bytes);
  if (axes > 1) snprintf(wanted + end, sizeof wanted - end, " with %d axes", axes);
  fail(wanted);
  return nullptr;
}

int64_t Call::to_integer(Object *object) {
  int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred()) fail("an integer");
  return value;
}

double Call::to_double(Object *object) {
  double value = PyFloat_AsDouble(object);
  if (value == -1 && PyErr_Occurred()) fail("a number");
  return value;
}

bool Call::to_bool(Object *object) {
  int value = PyObject_IsTrue(object);
  if (value == -1) fail("a bool");
  return value == 1;
}

bool Call::is_none(Object *object) { return Py_IsNone(object); }
Object *Call::none() { return Py_BuildValue(""); }
Object *Call::from_bool(bool value) { return PyBool_FromLong(value); }
Object *Call::from_integer(int64_t value) { return Py_BuildValue("L", static_cast<long long>(value)); }
Object *Call::from_double(double value) { return Py_BuildValue("d", value); }
void *Call::release_gil() { return PyEval_SaveThread(); }
void Call::acquire_gil(void *thread) { PyEval_RestoreThread(thread); }

}  // namespace python
