package chart

import (
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/whorl-engine/whorl/bench/internal/result"
)

// A series is one of our contenders across the rows.
type series struct {
	plotter.XYs
	plotter.XErrors
	name string
}

// Ratios draws each row's ratios to its best peer, with their intervals and the target. It returns nil if no row has one.
func Ratios(rows []*result.Row) ([]byte, error) {
	p := newPlot("Times better than the best peer of each row (median and 95% interval)")
	p.X.Label.Text = "ratio"
	var labels plot.ConstantTicks
	var targets plotter.XYs
	var all []*series
	for _, r := range rows {
		peer, y := r.Best(result.Peer), -float64(len(labels))
		drawn := false
		for _, ours := range r.Measured(result.Ours) {
			if peer == nil || r.Ratio(ours, peer).N == 0 {
				continue
			}
			i := slices.IndexFunc(all, func(s *series) bool { return s.name == ours.Name })
			if i < 0 {
				i, all = len(all), append(all, &series{name: ours.Name})
			}
			all[i].add(r.Ratio(ours, peer), y+0.15-0.3*float64(i))
			drawn = true
		}
		if drawn {
			labels = append(labels, plot.Tick{Value: y, Label: fmt.Sprintf("%s (%s)", r.Name, peer.Name)})
			if r.Target > 0 {
				targets = append(targets, plotter.XY{X: r.Target, Y: y})
			}
		}
	}
	if len(labels) == 0 {
		return nil, nil
	}
	p.Y.Tick.Marker = labels
	p.Add(&plotter.Line{
		XYs:       plotter.XYs{{X: 1, Y: 0.5}, {X: 1, Y: 0.5 - float64(len(labels))}},
		LineStyle: draw.LineStyle{Color: color.Gray{Y: 90}, Width: 1},
	})
	for i, s := range all {
		bars, err := plotter.NewXErrorBars(s)
		if err != nil {
			return nil, err
		}
		points := &plotter.Scatter{XYs: s.XYs, GlyphStyle: glyph(i)}
		bars.Color = points.Color
		p.Add(bars, points)
		p.Legend.Add(s.name, points)
	}
	if len(targets) > 0 {
		marks := &plotter.Scatter{XYs: targets, GlyphStyle: draw.GlyphStyle{Color: color.Black, Shape: draw.CrossGlyph{}, Radius: 4.5}}
		p.Add(marks)
		p.Legend.Add("target", marks)
	}
	logAxis(&p.X, func(v float64) string { return fmt.Sprintf("%.3g×", v) })
	return render(p, vg.Length(100+26*len(labels)))
}

func (s *series) add(ratio result.Interval, y float64) {
	s.XYs = append(s.XYs, plotter.XY{X: ratio.Median, Y: y})
	s.XErrors = append(s.XErrors, struct{ Low, High float64 }{ratio.Median - ratio.Lo, ratio.Hi - ratio.Median})
}
