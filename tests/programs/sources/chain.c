/* One loop, in which each product waits for the one before. */
int main(int count, char **words) {
    unsigned long value = (unsigned long)words | 1;
    for (long step = 0; step < 300000000L * count; step++)
        value *= value;
    return value == 0;
}
