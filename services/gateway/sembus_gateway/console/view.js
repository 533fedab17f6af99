// The view library. Whatever stands in a template's `${}` becomes text, so users' text stays text.

import htm from "./lib/htm.js";
import { h } from "./lib/preact.js";

export const html = htm.bind(h);
export { render } from "./lib/preact.js";
export { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "./lib/hooks.js";
