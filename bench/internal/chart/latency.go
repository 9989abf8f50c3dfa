package chart

import (
	"cmp"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/whorl-engine/whorl/bench/internal/result"
)

// Latency draws each contender's p50 and p99 against the offered load, from rows that differ only in their rate.
// It returns nil if nothing was measured.
func Latency(title string, rows []*result.Row) ([]byte, error) {
	rows = slices.SortedFunc(slices.Values(rows), func(a, b *result.Row) int { return cmp.Compare(a.Rate, b.Rate) })
	p := newPlot(title + ": p99 solid, p50 dashed")
	p.X.Label.Text, p.Y.Label.Text = "offered requests a second", "time since due"
	var ticks plot.ConstantTicks
	for _, r := range rows {
		ticks = append(ticks, plot.Tick{Value: float64(r.Rate), Label: result.Count(float64(r.Rate))})
	}
	p.X.Tick.Marker = ticks
	drawn := false
	for i, c := range rows[0].Contenders {
		p99 := curve(rows, c.Name, result.P99)
		if len(p99) == 0 {
			continue
		}
		points := &plotter.Scatter{XYs: p99, GlyphStyle: glyph(i)}
		solid := &plotter.Line{XYs: p99, LineStyle: draw.LineStyle{Color: points.Color, Width: 1.5}}
		dashed := &plotter.Line{XYs: curve(rows, c.Name, result.P50), LineStyle: draw.LineStyle{Color: points.Color, Width: 1, Dashes: []vg.Length{4, 3}}}
		p.Add(dashed, solid, points)
		p.Legend.Add(c.Name, solid, points)
		drawn = true
	}
	if !drawn {
		return nil, nil
	}
	logAxis(&p.Y, result.P99.Format)
	return render(p, 400)
}

func curve(rows []*result.Row, contender string, m result.Metric) (points plotter.XYs) {
	for _, r := range rows {
		if c := r.Find(contender); c != nil && c.Median(m) > 0 {
			points = append(points, plotter.XY{X: float64(r.Rate), Y: c.Median(m)})
		}
	}
	return points
}
