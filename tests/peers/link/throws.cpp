// Exceptions through templates, static constructors with priorities, and C++ thread-local data.
#include <cstdio>
#include <stdexcept>
#include <string>

struct Announce {
    explicit Announce(const char *text) { std::printf("%s ", text); }
};
Announce last("three");
Announce second __attribute__((init_priority(2000))) ("two");
Announce first __attribute__((init_priority(300))) ("one");
thread_local std::string cause = "deep";

struct Guard {
    ~Guard() { std::printf("unwound "); }
};

template <int depth> __attribute__((noinline)) void descend() {
    Guard guard;
    if constexpr (depth == 0) throw std::runtime_error(cause);
    else descend<depth - 1>();
}

int main() {
    try {
        descend<1>();
    } catch (const std::exception &error) {
        std::printf("%s\n", error.what());
    }
}
