// The API's types come from docs/openapi.json: `npm run lint` in tests/browser generates them.

/** The gateway sends null for what is absent, and leaves out no field. */
type Whole<T> = T extends object ? { [Key in keyof T]-?: Whole<T[Key]> } : T;
type Schemas = Whole<import("api").components["schemas"]>;
type Paths = import("api").paths;
type ReplyOf<Route> = Route extends { get: { responses: { 200: { content: { "application/json": infer Body } } } } } ? Whole<Body> : never;
type Short<Path> = Path extends `/v1/${infer Head}{id}${infer Tail}` ? `${Head}${number}${Tail}` : Path extends `/v1/${infer Rest}` ? Rest : never;
/** What each GET route answers, by its path under /v1. */
type Replies = { [Path in keyof Paths as Short<Path>]: ReplyOf<Paths[Path]> };

type Me = Schemas["Me"];
type Queue = Schemas["Queue"];
type Model = Schemas["Model"];
type Tenant = Schemas["TenantWork"];
type Batch = Schemas["Batch"];
type Incident = Schemas["Incident"];
type IncidentDetail = Schemas["IncidentDetail"];
type Alert = Schemas["AlertText"];

type Child = import("preact").ComponentChildren;
type Props = Record<string, unknown>;
type Query = Record<string, string | number | boolean | null | undefined>;

/** Something that is loaded again and again. After a failure, `data` is the last that did load. */
interface Live<T> {
  data?: T;
  error?: import("./assets/lib/api.js").ApiError;
  loadedAt?: number;
  refresh(): Promise<void>;
}

interface PageContext {
  me: Me;
  path: string;
  query: Record<string, string>;
  /** Aborts when the page is left. */
  signal: AbortSignal;
  redraw(): void;
  databaseIsAway(): boolean;
  /** Loads all that the page watches, now. */
  refresh(): Promise<void>;
  watch<Path extends keyof Replies>(
    source: Path,
    parameters: Query | ((last?: Replies[Path]) => Query),
    seconds: number | ((last?: Replies[Path]) => number),
  ): Live<Replies[Path]>;
}

/** Sets a page up, and returns the function that draws it. */
type Page = (context: PageContext) => () => Child;
