// The threads on which the scheduler runs. The scheduler itself is Python's, in rushlight.o.

extern "C" {
void RUSHLIGHT_SYMBOL(run)(int64_t* state, const int64_t* program, int64_t* table, void* scratch,
                           int64_t* status, int64_t* ticks);
void RUSHLIGHT_SYMBOL(serve)(int64_t* state, int64_t me, void* scratch);
void RUSHLIGHT_SYMBOL(stop)(int64_t* state);
}

namespace rushlight {
namespace detail {

template <class T>
int64_t word_of(T* pointer) {
    return reinterpret_cast<intptr_t>(pointer);
}

/// What an idle worker sleeps on.
struct Semaphore {
    std::mutex mutex;
    std::condition_variable changed;
    bool is_free = false;

    static int acquire(Semaphore* self, int) {
        std::unique_lock<std::mutex> lock(self->mutex);
        self->changed.wait(lock, [self] { return self->is_free; });
        self->is_free = false;
        return 1;
    }

    static void release(Semaphore* self) {
        std::lock_guard<std::mutex> lock(self->mutex);
        self->is_free = true;
        self->changed.notify_one();
    }

    static int yield() {
        std::this_thread::yield();
        return 0;
    }
};

class Pool {
public:
    explicit Pool(int threads)
        : semaphores_(threads), memory_(allocate(8 * (kFirstThread + threads * kLine))) {
        std::fill_n(state(), kFirstThread + threads * kLine, 0);
        state()[kThreads] = threads;
        state()[kYield] = word_of(Semaphore::yield);
        state()[kAcquire] = word_of(Semaphore::acquire);
        state()[kRelease] = word_of(Semaphore::release);
        for (int me = 0; me < threads; me++) {
            state()[kFirstThread + me * kLine + kLock] = word_of(&semaphores_[me]);
            scratch_.push_back(allocate(kScratchBytes));
        }
        workers_.reserve(threads);
        try {
            for (int me = 1; me < threads; me++)
                workers_.emplace_back(RUSHLIGHT_SYMBOL(serve), state(), me, scratch_[me].get());
        } catch (const std::system_error&) {  // No more threads: the others do their share.
        }
    }

    ~Pool() {
        RUSHLIGHT_SYMBOL(stop)(state());
        for (std::thread& each : workers_) each.join();
    }

    /// Returns false if a check stopped the program.
    bool run(const int64_t* program, int64_t* table) {
        int64_t status = 0;
        RUSHLIGHT_SYMBOL(run)(state(), program, table, scratch_[0].get(), &status, nullptr);
        return status == 1;
    }

private:
    int64_t* state() { return static_cast<int64_t*>(memory_.get()); }

    std::vector<Semaphore> semaphores_;
    std::shared_ptr<void> memory_;
    std::vector<std::shared_ptr<void>> scratch_;
    std::vector<std::thread> workers_;
};

inline int default_threads() {
    const char* given = std::getenv("OMP_NUM_THREADS");
    if (given && std::atoi(given) > 0) return std::atoi(given);
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
#endif
    return std::max<int>(std::thread::hardware_concurrency(), 1);
}

struct Threads {
    std::mutex mutex;  // Held while the pool runs a program.
    std::atomic<int> count{default_threads()};
    std::unique_ptr<Pool> pool;
};

inline Threads& threads() {
    static Threads shared;
    return shared;
}

/// A caller that finds the pool busy does its own work, rather than wait.
inline bool run_on_threads(const int64_t* program, int64_t* table, bool is_parallel) {
    std::unique_lock<std::mutex> lock(threads().mutex, std::defer_lock);
    if (!is_parallel || !lock.try_lock()) {
        thread_local Pool own(1);
        return own.run(program, table);
    }
    if (!threads().pool) threads().pool = std::make_unique<Pool>(threads().count);
    return threads().pool->run(program, table);
}

}  // namespace detail

inline int get_num_threads() { return detail::threads().count; }

inline void set_num_threads(int count) {
    if (count < 1) detail::fail("set_num_threads: the count must be positive, not ", count);
    std::lock_guard<std::mutex> lock(detail::threads().mutex);
    detail::threads().count = count;
    detail::threads().pool.reset();
}

}  // namespace rushlight
