import { CASES } from './replay-cases.ts';

await CASES[process.argv[2]]();
