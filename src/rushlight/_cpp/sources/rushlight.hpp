// rushlight's C++ API. It is spelled as libtorch's, and runs on the CPU, without autograd.
#ifndef RUSHLIGHT_HPP
#define RUSHLIGHT_HPP

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <type_traits>
#include <vector>
#ifdef __linux__
#include <sched.h>
#endif

// These are parts of this one header. Each builds on those above it.
#include "rushlight/types.hpp"
#include "rushlight/tensor.hpp"
#include "rushlight/threads.hpp"
#include "rushlight/program.hpp"
#include "rushlight/weights.hpp"
#include "rushlight/views.hpp"
#include "rushlight/copies.hpp"
#include "rushlight/factories.hpp"
#include "rushlight/applying.hpp"
#include "rushlight/pointwise.hpp"
#include "rushlight/reductions.hpp"
#include "rushlight/products.hpp"
#include "rushlight/losses.hpp"
#include "rushlight/printing.hpp"

namespace rushlight {
#include "rushlight/method_bodies.inc"
}

#endif
