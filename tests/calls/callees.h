/* Plain enough for cffi to parse. */
struct pair {
    double first, second;
};

extern double seen[32];
extern uint64_t seen_bits;

void mixed(int8_t, double, uint16_t, float, int, _Bool);
void crowded(long, double, long, double, long, double, long, double, long, double, long, double, int, double,
             long, double, float, short, double);
void variadic(int, ...);
void whole(uint64_t);
void pointer(void *);
void stack_alignment(void);
void add(long, const double *, const double *, double *);
void ask(int (*)(void));
void nap(long);
void spin_in_thread(void);
struct pair make_pair(void);
