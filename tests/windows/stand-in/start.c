// A program's entry. It is an object of its own, since a DLL has no `main`.
void run_constructors(void);
void exit(int);
int main(int count, char **arguments);

void mainCRTStartup(void) {
    run_constructors();
    exit(main(0, 0));
}
