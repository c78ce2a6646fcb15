// Stacks of their own for GPU threads that wait, and a way out of code that faults.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "runtime/cpu/memory.hpp"

namespace cgc::cpu {

/// Runs `work` on fibres, for a scheduler on the calling thread's own stack. A fibre that is abandoned is not unwound.
class Fibres {
public:
    struct Fibre {
        Mapping stack;
        void* context = nullptr;
    };
    struct Fault {
        int signal = 0;
        uint64_t address = 0;
    };

    Fibres(void (*work)(void*), void* argument) : work_(work), argument_(argument) {}
    Fibres(const Fibres&) = delete;
    Fibres& operator=(const Fibres&) = delete;

    // For the scheduler. The first two return when the fibre ends, suspends itself or faults.
    void start();
    void resume(Fibre* fibre);
    /// Abandons the suspended fibres, and forgets the fault.
    void reset();
    const Fault& fault() const { return fault_; }

    // For a fibre.
    Fibre* current() const { return current_; }
    void suspend();

    /// While one exists, a fault on a fibre of this thread returns to its scheduler. Others go to the earlier handler.
    class FaultGuard {
    public:
        FaultGuard();
        ~FaultGuard();
        FaultGuard(const FaultGuard&) = delete;
        FaultGuard& operator=(const FaultGuard&) = delete;

    private:
        std::vector<std::byte> signal_stack_;
    };

private:
    friend struct FibreEntries;

    void (*work_)(void*);
    void* argument_;
    std::deque<Fibre> all_;
    std::vector<Fibre*> idle_;
    Fibre* current_ = nullptr;
    void* scheduler_ = nullptr;
    Fault fault_;
};

}  // namespace cgc::cpu
