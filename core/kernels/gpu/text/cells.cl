// One step of a recurrence, with a thread for each hidden unit of each sequence. The arrays are
// StepArrays, whose rows are made of blocks of `size`.

// As in fast_paths/recurrence.h.
enum { TANH_CELL, RELU_CELL, GRU_CELL, LSTM_CELL };

#define CELL_ARRAYS                                                                         \
  DENSE(T, from_input), DENSE(T, from_hidden), DENSE(T, state), DENSE(T, output), DENSE(T, trace), \
      i64 count, i64 size, i64 cell, i64 gate_blocks, i64 state_blocks, i64 trace_blocks

// Block b of this thread's unit.
#define UNIT(array, blocks, b) array[array##_start + (row * ((blocks) - 1) + (b)) * size + i]
#define X(b) UNIT(from_input, gate_blocks, b)
#define H(b) UNIT(from_hidden, gate_blocks, b)
#define STATE(b) UNIT(state, state_blocks, b)
#define TRACE(b) UNIT(trace, trace_blocks, b)
#define KEEP(b, value) \
  if (trace) TRACE(b) = (value)

KERNEL advance(CELL_ARRAYS) {
  FOR_EACH(i, count) {
    const i64 row = quotient(i, size);
    const A before = STATE(0);
    KEEP(0, before);
    A hidden;
    if (cell == LSTM_CELL) {
      const A input = sigmoid(X(0) + H(0));
      const A forget = sigmoid(X(1) + H(1));
      const A fresh = tanh(X(2) + H(2));
      const A shows = sigmoid(X(3) + H(3));
      KEEP(1, STATE(1));
      STATE(1) = fma(forget, STATE(1), input * fresh);
      const A shown = tanh(STATE(1));
      hidden = shows * shown;
      KEEP(2, input);
      KEEP(3, forget);
      KEEP(4, fresh);
      KEEP(5, shows);
      KEEP(6, shown);
    } else if (cell == GRU_CELL) {
      const A reset = sigmoid(X(0) + H(0));
      const A update = sigmoid(X(1) + H(1));
      const A fresh = tanh(fma(reset, H(2), X(2)));
      hidden = fma(update, before - fresh, fresh);
      KEEP(1, reset);
      KEEP(2, update);
      KEEP(3, fresh);
      KEEP(4, H(2));
    } else {
      hidden = cell == TANH_CELL ? tanh(X(0) + H(0)) : maximum(X(0) + H(0), (A)0);
      KEEP(1, hidden);
    }
    STATE(0) = hidden;
    output[output_start + i] = hidden;
  }
}

KERNEL retreat(CELL_ARRAYS) {
  const A one = 1;
  FOR_EACH(i, count) {
    const i64 row = quotient(i, size);
    const A dh = STATE(0) + output[output_start + i];
    STATE(0) = 0;
    if (cell == LSTM_CELL) {
      const A input = TRACE(2), forget = TRACE(3), fresh = TRACE(4);
      const A shows = TRACE(5), shown = TRACE(6);
      const A dc = STATE(1) + dh * shows * (one - shown * shown);
      X(0) = dc * fresh * input * (one - input);
      X(1) = dc * TRACE(1) * forget * (one - forget);
      X(2) = dc * input * (one - fresh * fresh);
      X(3) = dh * shown * shows * (one - shows);
      STATE(1) = dc * forget;
    } else if (cell == GRU_CELL) {
      const A reset = TRACE(1), update = TRACE(2), fresh = TRACE(3);
      const A dfresh = dh * (one - update) * (one - fresh * fresh);
      X(0) = H(0) = dfresh * TRACE(4) * reset * (one - reset);
      X(1) = H(1) = dh * (TRACE(0) - fresh) * update * (one - update);
      X(2) = dfresh;
      H(2) = dfresh * reset;
      STATE(0) = dh * update;
    } else {
      const A y = TRACE(1);
      X(0) = cell == TANH_CELL ? dh * (one - y * y) : y > 0 ? dh : (A)0;
    }
  }
}
