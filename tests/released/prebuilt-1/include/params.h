struct Params { float a; int n; };
