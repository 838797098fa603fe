// Numbers and times as people read them. A figure that is absent is a dash.

export const ABSENT = "–";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

const times = (fields) => new Intl.DateTimeFormat("en", { hourCycle: "h23", ...fields }).format;
const MINUTE = { hour: "2-digit", minute: "2-digit" };
const DAY = { month: "short", day: "numeric" };

export const minuteOf = times(MINUTE);
export const secondOf = times({ ...MINUTE, second: "2-digit" });
export const dayAndMinuteOf = times({ ...DAY, ...MINUTE });
export const dayAndSecondOf = times({ ...DAY, ...MINUTE, second: "2-digit" });
export const instantOf = times({ ...DAY, ...MINUTE, second: "2-digit", fractionalSecondDigits: 3 });

export const whole = WHOLE.format;

export function amount(number) {
  return (number < 1 ? ROUGH : number < 100 ? TENTHS : WHOLE).format(number);
}

export function plural(count, noun) {
  return `${whole(count)} ${noun}${whole(count) === "1" ? "" : "s"}`;
}

/** It rounds down, so that 100% means no miss at all. */
export function percent(share) {
  return share === undefined ? ABSENT : `${TENTHS.format(Math.floor(share * 1000 + 1e-9) / 10)}%`;
}

/** A measured time. */
export function duration(seconds) {
  if (seconds === undefined) return ABSENT;
  if (seconds < 1) return `${(seconds < 0.01 ? TENTHS : WHOLE).format(seconds * 1000)} ms`;
  if (seconds < 120) return `${amount(seconds)} s`;
  return seconds < 7200 ? `${(seconds < 600 ? amount : whole)(seconds / 60)} min` : `${amount(seconds / 3600)} h`;
}

/** An age, as kubectl writes it. */
export function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/** `hours(5400, "pod")` is `1.5 pod-hours`. */
export function hours(seconds, unit) {
  return `${amount(seconds / 3600)} ${unit}-hours`;
}

/** Reads one of the API's durations, such as `60s`. */
export function secondsOf(text) {
  return Number.parseFloat(text);
}
