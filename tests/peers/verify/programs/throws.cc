#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

thread_local int depth;

template <class T> T twice(T value) {
  if (++depth > 1) throw std::runtime_error("too deep");
  return value + value;
}

struct Early {
  Early() { std::puts("early"); }
} early __attribute__((init_priority(200)));

int main() {
  std::map<std::string, int> numbers{{"one", 1}};
  try {
    twice(numbers["one"]);
    twice(std::string("two"));
  } catch (const std::exception &error) {
    std::puts(error.what());
  }
}
