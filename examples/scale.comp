// y = gain * x, where `gain` comes from the caller's context.
layout(local_size_x = 64) in;

void main() {
    if (THREAD_INDEX < y_LEN) store_y(THREAD_INDEX, {{ gain }} * load_x(THREAD_INDEX));
}
