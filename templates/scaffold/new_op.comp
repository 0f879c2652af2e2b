// acme.NewOp: y = FACTOR * x * gain, one element to a thread.
//
// The generator supplies the bindings, the entry's sizes and tuning values, and for each operand its length (`y_LEN`)
// and accessors that take a row-major index. Views and elementwise ops around the node fuse into those accessors.
layout(local_size_x = THREADS) in;

void main() {
    uint i = THREAD_INDEX;
    // The last workgroup may have threads to spare.
    if (i >= y_LEN) return;
    // Tera fills in the type that x is computed in: `float`, unless x is f64.
    {{ x.glsl }} scaled = load_x(i) * load_gain(i % COLS);
    store_y(i, FACTOR * scaled);
}
