#include "runtime/cpu/fibres.hpp"

#include <array>
#include <boost/context/detail/fcontext.hpp>
#include <csignal>
#include <mutex>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace cgc::cpu {

// Boost's `fiber` class unwinds a stack when it is dropped, which generated code and signal frames don't allow.
namespace context = boost::context::detail;

namespace {

/// A GPU thread may have 512 KiB of local memory.
constexpr size_t stack_bytes = size_t{768} << 10;
/// Each guard takes one of the process's limited number of mappings.
constexpr size_t guarded_stacks = 1024;
constexpr size_t guard_bytes = size_t{1} << 20;
constexpr std::array fault_signals{SIGSEGV, SIGBUS, SIGILL, SIGFPE};

thread_local Fibres* running = nullptr;

std::mutex handlers_mutex;
int guard_count = 0;
std::array<struct sigaction, NSIG> earlier_handlers;

}  // namespace

struct FibreEntries {
    static void run(context::transfer_t from) {
        Fibres& fibres = *static_cast<Fibres*>(from.data);
        fibres.scheduler_ = from.fctx;
        for (;;) {
            fibres.work_(fibres.argument_);
            fibres.idle_.push_back(fibres.current_);
            fibres.suspend();
        }
    }

    static void on_fault(int signal, siginfo_t* info, void* machine_state) {
        if (running) {
            running->fault_ = {signal, reinterpret_cast<uint64_t>(info->si_addr)};
            running->suspend();
        }
        const struct sigaction& earlier = earlier_handlers[signal];
        if (earlier.sa_flags & SA_SIGINFO) return earlier.sa_sigaction(signal, info, machine_state);
        sigaction(signal, &earlier, nullptr);  // The instruction faults again, into that handler.
    }
};

void Fibres::start() {
    if (idle_.empty()) {
        idle_.push_back(
            &all_.emplace_back(Fibre{Mapping(stack_bytes, all_.size() < guarded_stacks ? guard_bytes : 0)}));
    }
    Fibre* fibre = idle_.back();
    idle_.pop_back();
    if (!fibre->context) {
#ifdef __SANITIZE_ADDRESS__
        __asan_unpoison_memory_region(fibre->stack.data(), stack_bytes);
#endif
        // Stacks that all began at one offset in a page would compete for the same cache sets.
        const size_t size = stack_bytes - 64 * (all_.size() % 32);
        fibre->context = context::make_fcontext(fibre->stack.data() + size, size, FibreEntries::run);
    }
    resume(fibre);
}

void Fibres::resume(Fibre* fibre) {
    current_ = fibre;
    running = this;
    fibre->context = context::jump_fcontext(fibre->context, this).fctx;
    running = nullptr;
}

void Fibres::suspend() { scheduler_ = context::jump_fcontext(scheduler_, nullptr).fctx; }

void Fibres::reset() {
    fault_ = {};
    idle_.clear();
    for (Fibre& fibre : all_) {
        fibre.context = nullptr;
        idle_.push_back(&fibre);
    }
}

Fibres::FaultGuard::FaultGuard() {
    stack_t stack{};
    sigaltstack(nullptr, &stack);
    if (stack.ss_flags & SS_DISABLE) {
        signal_stack_.resize(size_t{64} << 10);
        stack = {.ss_sp = signal_stack_.data(), .ss_flags = 0, .ss_size = signal_stack_.size()};
        sigaltstack(&stack, nullptr);
    }
    const std::lock_guard lock(handlers_mutex);
    if (guard_count++ > 0) return;
    struct sigaction action{};
    action.sa_sigaction = FibreEntries::on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // The handler never returns, so it must block nothing.
    for (const int signal : fault_signals) sigaction(signal, &action, &earlier_handlers[signal]);
}

Fibres::FaultGuard::~FaultGuard() {
    if (!signal_stack_.empty()) {
        const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
        sigaltstack(&none, nullptr);
    }
    const std::lock_guard lock(handlers_mutex);
    if (--guard_count > 0) return;
    for (const int signal : fault_signals) sigaction(signal, &earlier_handlers[signal], nullptr);
}

}  // namespace cgc::cpu
