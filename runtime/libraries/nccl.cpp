// cgc/nccl.cg
#include <cgc/transport.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "runtime/libraries/catalogue.hpp"
#include "runtime/libraries/collective.hpp"
#include "runtime/libraries/shared_library.hpp"

namespace cgc::libraries {
namespace {

// From nccl.h.
enum class Reduction : int { sum = 0, max = 2, min = 3 };
constexpr int nccl_bytes = 1, nccl_in_progress = 7;

template <class T>
constexpr int nccl_type = std::is_integral_v<T> ? (sizeof(T) == 4 ? 2 : 4)
                                                : (sizeof(T) == 2   ? 6
                                                   : sizeof(T) == 4 ? 7
                                                                    : 8);

constexpr int nobody = -1;

template <Reduction How, class T>
T combine(T a, T b) {
    if constexpr (std::is_same_v<T, Half>) {
        return Half(combine<How>(static_cast<double>(a), static_cast<double>(b)));
    } else if constexpr (How != Reduction::sum) {
        // As NCCL's fmin and fmax do, this passes over a NaN.
        return a != a || (How == Reduction::min ? b < a : b > a) ? b : a;  // NOLINT(misc-redundant-expression)
    } else if constexpr (std::is_integral_v<T>) {
        return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    } else {
        return a + b;
    }
}

/// NCCL's, an application's transport, or neither, for a rank that is alone.
class Communicator {
public:
    Communicator(const Call& call, uint64_t handle) : call_(call), handle_(reinterpret_cast<void*>(handle)) {
        if (!handle_) return;
        uint64_t tag = 0;
        std::memcpy(&tag, handle_, sizeof tag);
        if (call.on_gpu() == (tag == CGC_TRANSPORT_TAG)) {
            refuse("'comm' must be an ncclComm_t on a GPU, and the address of a cgc_transport on the CPU device");
        }
        if (call.on_gpu()) {
            nccl_ = SharedLibrary::loaded("libnccl.so.2");
            nccl("ncclCommUserRank", handle_, &rank_);
            nccl("ncclCommCount", handle_, &ranks_);
        } else {
            rank_ = transport().rank;
            ranks_ = transport().ranks;
        }
    }

    template <Reduction How, class T>
    void all_reduce(int64_t n, const T* x, T* y) const {
        if (n == 0) return;
        const size_t bytes = n * sizeof(T);
        if (nccl_) {
            return record_collective(call_, {{handle_, bytes}, x, y, true}, [&](const void* in, void* out, Stream on) {
                nccl("ncclAllReduce", in, out, static_cast<size_t>(n), nccl_type<T>, How, handle_, on);
            });
        }
        call_.copy(y, x, bytes);
        if (ranks_ == 1) return;
        if (rank_ == 0) {
            std::vector<T> theirs(y, y + n);
            for (int other = 1; other < ranks_; ++other) {
                exchange(bytes, nullptr, nobody, theirs.data(), other);
                std::transform(y, y + n, theirs.begin(), y, combine<How, T>);
            }
        } else {
            exchange(bytes, y, 0, nullptr, nobody);
        }
        broadcast(bytes, y, 0);
    }

    void broadcast(size_t bytes, void* x, int root) const {
        require_rank("root", root);
        if (bytes == 0) return;
        if (nccl_) return record_broadcast(bytes, x, root);
        if (rank_ != root) return exchange(bytes, nullptr, nobody, x, root);
        for (int other = 0; other < ranks_; ++other) {
            if (other != root) exchange(bytes, x, other, nullptr, nobody);
        }
    }

    void exchange(size_t bytes, const void* x, int to, void* y, int from) const {
        if (to != nobody) require_rank("to", to);
        if (from != nobody) require_rank("from", from);
        if ((to == rank_) != (from == rank_))
            refuse("a rank that sends to itself must receive from itself in the same call");
        if (nccl_) return record_exchange(bytes, x, to, y, from);
        if (bytes == 0 || (to == nobody && from == nobody)) return;
        if (to == rank_) return call_.copy(y, x, bytes);
        for (size_t done = 0; done < bytes; done += CGC_TRANSPORT_MOST_BYTES) {
            const int status =
                transport().exchange(transport().user, std::min<size_t>(bytes - done, CGC_TRANSPORT_MOST_BYTES),
                                     to == nobody ? nullptr : static_cast<const std::byte*>(x) + done, to,
                                     from == nobody ? nullptr : static_cast<std::byte*>(y) + done, from);
            if (status != 0)
                throw Error(Error::Kind::machine, "the transport failed with status " + std::to_string(status));
        }
    }

    int rank() const { return rank_; }

private:
    const cgc_transport& transport() const { return *static_cast<const cgc_transport*>(handle_); }

    void require_rank(const char* name, int rank) const {
        if (rank >= 0 && rank < ranks_) return;
        refuse(std::string("'") + name + "' is " + std::to_string(rank) + ", but the communicator's ranks are 0 to " +
               std::to_string(ranks_ - 1));
    }

    void record_broadcast(size_t bytes, void* x, int root) const {
        const bool is_root = rank_ == root;
        const Collective broadcast{{handle_, bytes, nobody, root}, is_root ? x : nullptr, is_root ? nullptr : x};
        record_collective(call_, broadcast, [&](const void* in, void* out, Stream on) {
            const void* data = is_root ? in : out;
            nccl("ncclBroadcast", data, data, bytes, nccl_bytes, root, handle_, on);
        });
    }

    void record_exchange(size_t bytes, const void* x, int to, void* y, int from) const {
        const Collective exchange{{handle_, bytes, to, from}, to == nobody ? nullptr : x, from == nobody ? nullptr : y};
        record_collective(call_, exchange, [&](const void* in, void* out, Stream on) {
            nccl("ncclGroupStart");
            // Ending the group reports their errors, and must happen even after one.
            if (to != nobody) nccl_->call("ncclSend", in, bytes, nccl_bytes, to, handle_, on);
            if (from != nobody) nccl_->call("ncclRecv", out, bytes, nccl_bytes, from, handle_, on);
            nccl("ncclGroupEnd");
        });
    }

    template <class... Arguments>
    void nccl(const char* function, Arguments... arguments) const {
        int status = nccl_->call(function, arguments...);
        // A non-blocking communicator has enqueued its work only once it says so.
        while (status == nccl_in_progress) {
            std::this_thread::yield();
            if (const int failure = nccl_->call("ncclCommGetAsyncError", handle_, &status)) status = failure;
        }
        if (status == 0) return;
        throw Error(Error::Kind::machine,
                    function + std::string(" failed: ") + nccl_->call<const char*>("ncclGetErrorString", status));
    }

    const Call& call_;
    void* handle_;
    std::optional<SharedLibrary> nccl_;
    int rank_ = 0;
    int ranks_ = 1;
};

template <Reduction How, class T>
void all_reduce(const Call& call, uint64_t comm, int64_t n, const T* x, T* y) {
    Array("y", y, n).require_same_or_apart({"x", x, n});
    call.note_read(x, n);
    Communicator(call, comm).all_reduce<How>(n, x, y);
}

template <class T>
void broadcast(const Call& call, uint64_t comm, int64_t n, T* x, int root) {
    const Communicator communicator(call, comm);
    if (communicator.rank() == root) call.note_read(x, n);
    communicator.broadcast(Array("x", x, n).bytes, x, root);
}

template <class T>
void send_receive(const Call& call, uint64_t comm, int64_t n, const T* x, int to, T* y, int from) {
    Array("y", y, from == nobody ? 0 : n).require_apart({"x", x, to == nobody ? 0 : n});
    if (to != nobody) call.note_read(x, n);
    Communicator(call, comm).exchange(n * sizeof(T), x, to, y, from);
}

template <class T>
void send(const Call& call, uint64_t comm, int64_t n, const T* x, int to) {
    send_receive<T>(call, comm, n, x, to, nullptr, nobody);
}

template <class T>
void receive(const Call& call, uint64_t comm, int64_t n, T* y, int from) {
    send_receive<T>(call, comm, n, nullptr, nobody, y, from);
}

template <class T>
void add_moves(Catalogue& catalogue) {
    catalogue.add<broadcast<T>, T>("nccl_broadcast");
    catalogue.add<send<T>, T>("nccl_send");
    catalogue.add<receive<T>, T>("nccl_receive");
    catalogue.add<send_receive<T>, T>("nccl_send_receive");
}

template <class T>
void add_moves_and_reductions(Catalogue& catalogue) {
    add_moves<T>(catalogue);
    catalogue.add<all_reduce<Reduction::sum, T>, T>("nccl_all_reduce_sum");
    catalogue.add<all_reduce<Reduction::min, T>, T>("nccl_all_reduce_min");
    catalogue.add<all_reduce<Reduction::max, T>, T>("nccl_all_reduce_max");
}

}  // namespace

void add_nccl(Catalogue& catalogue) {
    add_moves<uint8_t>(catalogue);
    add_moves_and_reductions<int32_t>(catalogue);
    add_moves_and_reductions<int64_t>(catalogue);
    add_moves_and_reductions<Half>(catalogue);
    add_moves_and_reductions<float>(catalogue);
    add_moves_and_reductions<double>(catalogue);
}

}  // namespace cgc::libraries
