// Makes the event's second pipe wait for all earlier work on its first.
template <HardEvent event>
__aicore__ inline void SyncPipes()
{
    const TEventID id = GetTPipePtr()->FetchEventID(event);
    SetFlag<event>(id);
    WaitFlag<event>(id);
}
