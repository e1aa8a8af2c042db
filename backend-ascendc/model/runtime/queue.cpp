// The life of a queue's tensors. Bookkeeping happens at once; only the flags make a pipe wait.
#include "fault.h"
#include "flags.h"
#include "scheduler.h"

namespace ascend_model {
namespace {

using State = Buffer::State;

Buffer& own_buffer(Core& core, const QueueHolder& queue, const LocalView& tensor, const char* call, Site site) {
    if (tensor.buffer < 0 || size_t(tensor.buffer) >= core.pipe.buffers.size() ||
        core.pipe.buffers[tensor.buffer].holder != queue.handle) {
        fault(Rule::QueueRole, site, "%s: the tensor did not come from this queue", call);
    }
    Buffer& buffer = core.pipe.buffers[tensor.buffer];
    if (buffer.state == State::Free || buffer.lease != tensor.lease) {
        fault(Rule::Leak, at(site, text("%s: the tensor has already been freed", call)) +
                              at(buffer.site, buffer.state == State::Free ? "that was here"
                                                                          : "its buffer was allocated again here"));
    }
    return buffer;
}

HardEvent routed_event(const Holding& holding, Route route, Site site) {
    if (route.source == TPosition::MAX) return holding.ready_event;
    const auto allowed = [](TPosition position) {
        return position == TPosition::GM || memory_at(position) == Hardware::UB;
    };
    const HardEvent event = ready_event_of(route.source, route.destination);
    if (allowed(route.source) && allowed(route.destination) && event != HardEvent::MAX) return event;
    fault(Rule::QueueRole, site, "EnQue and DeQue have no route from %s to %s", position_name(route.source),
          position_name(route.destination));
}

// `own_id` is the buffer's permanent id, which only depth 0 uses.
void post_event(const Holding& holding, Buffer& buffer, HardEvent event, int own_id, Site site) {
    buffer.pending = {event, holding.in_place ? own_id : allocate_event(event, site)};
    set_flag(event, buffer.pending->id, site);
}

void finish_dequeue(Core& core, Buffer& buffer, Site site) {
    settle(core, buffer, site);
    buffer.state = State::Dequeued;
}

}  // namespace

HardEvent ready_event_of(TPosition source, TPosition destination) {
    const Hardware from = memory_at(source), to = memory_at(destination);
    const bool operand = to == Hardware::L0A || to == Hardware::L0B;
    if (from == Hardware::GM && to == Hardware::UB && destination != TPosition::VECCALC) return HardEvent::MTE2_V;
    if (from == Hardware::GM && to == Hardware::L1) return HardEvent::MTE2_MTE1;
    if (from == Hardware::GM && operand) return HardEvent::MTE2_M;
    if (from == Hardware::UB && to == Hardware::GM) return HardEvent::V_MTE3;
    if (from == Hardware::UB && to == Hardware::UB) return HardEvent::MTE2_MTE3;
    if (from == Hardware::UB && to == Hardware::L1) return HardEvent::MTE3_MTE1;
    if (from == Hardware::L1 && (operand || to == Hardware::BIAS)) return HardEvent::MTE1_M;
    if (from == Hardware::L1 && to == Hardware::FIXBUF) return HardEvent::MTE1_FIX;
    if (from == Hardware::L0C && to == Hardware::GM) return HardEvent::M_FIX;
    return HardEvent::MAX;
}

void settle(Core& core, Buffer& buffer, Site site) {
    if (!buffer.pending) return;
    wait_flag(buffer.pending->event, buffer.pending->id, site);
    if (!core.pipe.holdings[buffer.holder].in_place) release_event(buffer.pending->event, buffer.pending->id, site);
    buffer.pending.reset();
}

LocalView alloc_tensor(const QueueHolder& queue, Site site) {
    Core& core = current_core(site);
    Holding& holding = holding_of(core, queue, "AllocTensor", site);
    for (size_t tried = 0; tried < holding.buffers.size(); ++tried) {
        const int32_t index = holding.buffers[holding.next_buffer++ % holding.buffers.size()];
        Buffer& buffer = core.pipe.buffers[index];
        if (buffer.state != State::Free) continue;
        settle(core, buffer, site);
        buffer.state = State::Allocated;
        buffer.site = site;
        buffer.writer.reset();
        ++buffer.lease;
        poison_buffer(core, buffer, "the arbitrary contents of this AllocTensor", site);
        return view_of(core, index);
    }
    fault(Rule::QueueState,
          at(site, text("AllocTensor finds none of the queue's %zu buffers free, and would loop forever",
                        holding.buffers.size())) +
              at(core.pipe.buffers[holding.buffers[0]].site, "the first was allocated here"));
}

void enqueue(const QueueHolder& queue, const LocalView& tensor, Route route, Site site) {
    Core& core = current_core(site);
    Holding& holding = holding_of(core, queue, "EnQue", site);
    Buffer& buffer = own_buffer(core, queue, tensor, "EnQue", site);
    if (buffer.state == State::Enqueued) fault(Rule::QueueState, site, "EnQue: the tensor is already in the queue");
    if (!holding.in_place) {
        if (holding.fifo.size() >= size_t(queue.capacity)) {
            fault(Rule::QueueState, site, "EnQue: the queue already holds as many tensors as its depth, %d",
                  queue.capacity);
        }
        holding.fifo.push_back(tensor.buffer);
    }
    buffer.ready_event = routed_event(holding, route, site);
    buffer.state = State::Enqueued;
    buffer.enqueued = site;
    const bool covered =
        !buffer.writer || buffer.writer->pipe == PIPE_S || buffer.writer->pipe == pipes_of(buffer.ready_event).from;
    buffer.uncovered_writer = covered ? std::nullopt : buffer.writer;
    post_event(holding, buffer, buffer.ready_event, buffer.ready_id, site);
}

LocalView dequeue(const QueueHolder& queue, Route route, Site site) {
    Core& core = current_core(site);
    Holding& holding = holding_of(core, queue, "DeQue", site);
    if (holding.fifo.empty())
        fault(Rule::QueueState, site, "DeQue: the queue is empty, and nothing can fill it meanwhile");
    const int32_t index = holding.fifo.front();
    holding.fifo.pop_front();
    Buffer& buffer = core.pipe.buffers[index];
    const HardEvent event = routed_event(holding, route, site);
    if (event != buffer.ready_event) {
        fault(Rule::FlagBalance, at(site, text("deadlock: DeQue waits for %s", event_name(event))) +
                                     at(buffer.enqueued, text("EnQue set %s", event_name(buffer.ready_event))));
    }
    finish_dequeue(core, buffer, site);
    return view_of(core, index);
}

void dequeue_in_place(const QueueHolder& queue, const LocalView& tensor, Site site) {
    Core& core = current_core(site);
    holding_of(core, queue, "DeQue", site);
    Buffer& buffer = own_buffer(core, queue, tensor, "DeQue", site);
    if (buffer.state != State::Enqueued) fault(Rule::QueueState, site, "DeQue: the tensor has not been enqueued");
    finish_dequeue(core, buffer, site);
}

void free_tensor(const QueueHolder& queue, const LocalView& tensor, Site site) {
    Core& core = current_core(site);
    const Holding& holding = holding_of(core, queue, "FreeTensor", site);
    Buffer& buffer = own_buffer(core, queue, tensor, "FreeTensor", site);
    if (buffer.state == State::Enqueued) {
        fault(Rule::QueueState,
              at(site, "FreeTensor: the tensor is still in the queue") + at(buffer.enqueued, "it was enqueued here"));
    }
    buffer.state = State::Free;
    buffer.site = site;
    post_event(holding, buffer, holding.free_event, buffer.free_id, site);
}

void free_all_events(const QueueHolder& queue, Site site) {
    Core& core = current_core(site);
    const Holding& holding = holding_of(core, queue, "FreeAllEvent", site);
    if (!holding.fifo.empty()) fault(Rule::QueueState, site, "FreeAllEvent: the queue still holds a tensor");
    for (int32_t index : holding.buffers) settle(core, core.pipe.buffers[index], site);
}

int32_t queued_tensors(const QueueHolder& queue, Site site) {
    return holding_of(current_core(site), queue, "a queue query", site).fifo.size();
}

bool has_idle_buffer(const QueueHolder& queue, Site site) {
    Core& core = current_core(site);
    const std::vector<int32_t>& buffers = holding_of(core, queue, "HasIdleBuffer", site).buffers;
    return std::any_of(buffers.begin(), buffers.end(),
                       [&](int32_t index) { return core.pipe.buffers[index].state == State::Free; });
}

}  // namespace ascend_model
